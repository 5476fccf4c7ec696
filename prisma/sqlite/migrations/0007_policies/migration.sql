CREATE TABLE "policies" (
  "namespace" TEXT NOT NULL PRIMARY KEY,
  "version" BIGINT NOT NULL,
  "pattern" TEXT,
  "pattern_message" TEXT,
  "min_length" INTEGER,
  "max_length" INTEGER,
  "refuse_profanity" BOOLEAN,
  "reserved" TEXT NOT NULL
);

INSERT INTO "settings" ("name", "value") VALUES ('policyVersion', '0');
