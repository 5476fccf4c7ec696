-- Times are milliseconds since 1970. Everything here also runs in an older sqlite3 shell.

CREATE TABLE "claims" (
  "id" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
  "username" TEXT NOT NULL,
  "key" TEXT NOT NULL,
  "skeleton" TEXT,
  "external_id" TEXT,
  "created_at" DATETIME NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)),
  "held_until" DATETIME,
  "token_hash" TEXT,
  "cooling_until" DATETIME,
  "owner_id" BIGINT,
  "owner_external_id" TEXT,
  CONSTRAINT "id_is_a_safe_integer" CHECK (id BETWEEN 1 AND 9007199254740991),
  CONSTRAINT "names_are_text" CHECK (typeof(username) = 'text' AND typeof(key) = 'text'),
  CONSTRAINT "times_are_in_milliseconds" CHECK (
    typeof(created_at) = 'integer' AND abs(created_at) <= 8640000000000000
    AND (held_until IS NULL OR typeof(held_until) = 'integer')
    AND (cooling_until IS NULL OR typeof(cooling_until) = 'integer')
  ),
  CONSTRAINT "key_is_the_trimmed_lower_case_username" CHECK (
    key = lower(trim(username, char(9, 10, 11, 12, 13, 32)))
    OR length(username) < length(CAST(username AS BLOB))
  )
);

CREATE UNIQUE INDEX "claims_key_key" ON "claims" ("key");
CREATE UNIQUE INDEX "claims_skeleton_key" ON "claims" ("skeleton") WHERE skeleton IS NOT NULL;
CREATE UNIQUE INDEX "claims_external_id_key" ON "claims" ("external_id") WHERE external_id IS NOT NULL;
CREATE UNIQUE INDEX "claims_token_hash_key" ON "claims" ("token_hash") WHERE token_hash IS NOT NULL;
CREATE INDEX "claims_temporary_key_idx" ON "claims" ("key") WHERE held_until IS NOT NULL OR cooling_until IS NOT NULL;
CREATE INDEX "claims_held_until_idx" ON "claims" ("held_until") WHERE held_until IS NOT NULL;
CREATE INDEX "claims_cooling_until_idx" ON "claims" ("cooling_until") WHERE cooling_until IS NOT NULL;

CREATE TABLE "settings" (
  "name" TEXT NOT NULL PRIMARY KEY,
  "value" TEXT NOT NULL
);

-- The feed. Its triggers and first row come from src/store/sqlite/triggers.ts, which also repairs
-- them. A restored backup reuses positions, but never with the same token.
CREATE TABLE "changes" (
  "position" INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT,
  "key" TEXT NOT NULL,
  "delta" INTEGER NOT NULL,
  "token" BIGINT NOT NULL DEFAULT (random() >> 16)
);
