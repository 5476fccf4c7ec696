-- The empty string is the default namespace. It is never a unique index's first column, so that direct
-- SQL that names no namespace still uses the index.
ALTER TABLE "claims" ADD COLUMN "namespace" TEXT NOT NULL DEFAULT '';
DROP INDEX "claims_external_id_key";
DROP INDEX "claims_temporary_key_idx";
CREATE UNIQUE INDEX "claims_external_id_key" ON "claims" ("external_id", "namespace") WHERE external_id IS NOT NULL;
CREATE INDEX "claims_temporary_key_idx" ON "claims" ("key", "namespace") WHERE held_until IS NOT NULL OR cooling_until IS NOT NULL;
-- For listing. Partial, so that a write to the default namespace does not maintain it.
CREATE INDEX "claims_namespace_idx" ON "claims" ("namespace", "id") WHERE namespace <> '';

-- Stored claims may share a key or skeleton, and then differ in its tiebreaker. A new name always
-- takes tiebreaker 0, so the unique indexes still decide races.
ALTER TABLE "claims" ADD COLUMN "key_tiebreaker" INTEGER NOT NULL DEFAULT 0;
ALTER TABLE "claims" ADD COLUMN "skeleton_tiebreaker" INTEGER NOT NULL DEFAULT 0;
DROP INDEX "claims_key_key";
DROP INDEX "claims_skeleton_key";
CREATE UNIQUE INDEX "claims_key_key" ON "claims" ("key", "namespace", "key_tiebreaker");
CREATE UNIQUE INDEX "claims_skeleton_key" ON "claims" ("skeleton", "namespace", "skeleton_tiebreaker") WHERE skeleton IS NOT NULL;

-- True until Dibs has computed the key and skeleton. The default covers direct SQL inserts and all
-- existing rows. A CHECK constraint already guarantees the key of an ASCII username.
ALTER TABLE "claims" ADD COLUMN "pending" BOOLEAN NOT NULL DEFAULT true;
CREATE INDEX "claims_pending_ascii_idx" ON "claims" ("id") WHERE pending AND length(username) = length(CAST(username AS BLOB));
CREATE INDEX "claims_pending_key_idx" ON "claims" ("id") WHERE pending AND length(username) < length(CAST(username AS BLOB));

-- For the trigger claims_match_username.
CREATE INDEX "claims_username_idx" ON "claims" ("username", "namespace") WHERE length(username) < length(CAST(username AS BLOB));

INSERT INTO "settings" ("name", "value") VALUES ('keyVersion', '2');
