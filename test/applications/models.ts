// Each model has a reduced schema and `signUp`, which applies the application's rule and inserts a
// row. `changeRows` makes one of its other writes. No rule is derived from the guide's settings.
import { getCodeBlocks } from "./recipe.ts";

const splitWords = (text) => text.trim().split(/\s+/);
const isLengthBetween = (name, min, max) => name.length >= min && name.length <= max;
const hasAdjacentSeparators = (name) => /[._-][._-]/.test(name);
const getExtension = (name) => name.toLowerCase().split(".").slice(1).at(-1);

const mastodonBlockedNames = splitWords(`abuse account accounts admin administration administrator
  admins help helpdesk instance mod moderator moderators mods owner root security server staff
  support webmaster`);
const mastodonBlockedSubstrings = ["mastodon", "mastadon"];

export const mastodon = {
  heading: "Mastodon",
  maxLength: 30,
  reservedNames: [...mastodonBlockedNames, ...mastodonBlockedSubstrings],
  extraStems: ["Mast0don"],
  schemaSql: `
    CREATE TABLE accounts (id BIGSERIAL PRIMARY KEY, username VARCHAR NOT NULL DEFAULT '', domain VARCHAR);
    CREATE UNIQUE INDEX ON accounts (lower(username), coalesce(lower(domain), ''))`,
  async signUp(sql, name) {
    const letters = name.toLowerCase().replace(/\d/g, (digit) => "oizeas6tbg"[digit]);
    if (!isLengthBetween(name, 1, 30) || /\W/.test(name)) return false;
    if (mastodonBlockedNames.includes(letters)) return false;
    if (mastodonBlockedSubstrings.some((text) => letters.includes(text))) return false;
    return sql.tryWrite("INSERT INTO accounts (username) VALUES ($1)", name);
  },
  changeRows: (sql, name) =>
    sql.tryWrite("INSERT INTO accounts (username, domain) VALUES ($1, 'remote.example')", name),
};

const discourseReservedNames = splitWords(`admin moderator administrator mod sys system community
  info you name username user nickname discourse discourseorg discourseforum support all here`);
const discourseExtensions = splitWords(
  "js json css htm html xml jpg jpeg png gif bmp ico tif tiff woff",
);

export const discourse = {
  heading: "Discourse",
  maxLength: 20,
  reservedNames: [...discourseReservedNames, ...discourseExtensions.map((text) => `ann.${text}`)],
  schemaSql: `
    CREATE TABLE users (id SERIAL PRIMARY KEY, username VARCHAR(60) NOT NULL UNIQUE,
      username_lower VARCHAR(60) NOT NULL UNIQUE, staged BOOLEAN NOT NULL DEFAULT false);
    CREATE TABLE groups (id SERIAL PRIMARY KEY, name VARCHAR NOT NULL UNIQUE)`,
  async signUp(sql, name) {
    const lowerName = name.toLowerCase();
    if (!isLengthBetween(name, 3, 20) || /[^\w.-]|^[.-]|[._-]$/.test(name)) return false;
    if (hasAdjacentSeparators(name) || discourseExtensions.includes(getExtension(name)))
      return false;
    if (discourseReservedNames.includes(lowerName)) return false;
    if (await sql.hasRow("SELECT FROM groups WHERE lower(name) = $1", lowerName)) return false;
    return sql.tryWrite(
      "INSERT INTO users (username, username_lower) VALUES ($1, $2)",
      name,
      lowerName,
    );
  },
  changeRows: (sql, name) => sql.tryWrite("INSERT INTO groups (name) VALUES ($1)", name),
};

const giteaReservedNames = splitWords(`.well-known api metrics v2 assets attachments avatar avatars
  repo-avatars captcha login org repo user explore issues pulls milestones notifications favicon.ico
  manifest.json robots.txt sitemap.xml ssh_info swagger.v1.json ghost gitea-actions`);
const giteaExtensions = splitWords("keys gpg rss atom png");

export const gitea = {
  heading: "Gitea",
  maxLength: 40,
  reservedNames: [...giteaReservedNames, ...giteaExtensions.map((text) => `ann.${text}`)],
  schemaSql: `
    CREATE TABLE "user" (id BIGSERIAL PRIMARY KEY, lower_name VARCHAR(255) NOT NULL UNIQUE,
      name VARCHAR(255) NOT NULL UNIQUE);
    CREATE TABLE user_redirect (id BIGSERIAL PRIMARY KEY, lower_name VARCHAR(255) NOT NULL UNIQUE,
      redirect_user_id BIGINT)`,
  async signUp(sql, name) {
    const lowerName = name.toLowerCase();
    if (!isLengthBetween(name, 1, 40) || /[^\w.-]|^[._-]|[._-]$/.test(name)) return false;
    if (hasAdjacentSeparators(name) || giteaExtensions.includes(getExtension(name))) return false;
    if (giteaReservedNames.includes(lowerName)) return false;
    return sql.tryWrite(
      `WITH redirect AS (DELETE FROM user_redirect WHERE lower_name = $2)
       INSERT INTO "user" (name, lower_name) VALUES ($1, $2)`,
      name,
      lowerName,
    );
  },
  /** Renames the user `name`, if there is one. */
  changeRows: (sql, name) =>
    sql.query(
      `WITH renamed AS (
         UPDATE "user" SET name = 'renamed' || id, lower_name = 'renamed' || id
         WHERE lower_name = $1 RETURNING id)
       INSERT INTO user_redirect (lower_name, redirect_user_id) SELECT $1, id FROM renamed`,
      name.toLowerCase(),
    ),
};

/** PostgreSQL's upper() under a libc UTF-8 locale, which the test server may not have. */
const toSimpleUpperCase = (name) =>
  name.replace(/./gu, (letter) =>
    letter.toUpperCase().length > 1 ? letter : letter.toUpperCase(),
  );

export const django = {
  heading: "Django",
  maxLength: 150,
  extraStems: ["José", "Иван", "Σοφία", "山田", "ａｎｎ", "ann@example.org", "müller"],
  schemaSql:
    "CREATE TABLE auth_user (id SERIAL PRIMARY KEY, username VARCHAR(150) NOT NULL UNIQUE)",
  async signUp(sql, input) {
    const name = input.normalize("NFKC");
    const isAllowed = (character) => "@.+-_".includes(character) || /\p{L}|\p{N}/u.test(character);
    if (name === "" || !Array.from(name).every(isAllowed)) return false;
    const { rows } = await sql.query("SELECT username FROM auth_user");
    const upperName = toSimpleUpperCase(name);
    if (rows.some(({ username }) => toSimpleUpperCase(username) === upperName)) return false;
    return sql.tryWrite("INSERT INTO auth_user (username) VALUES ($1)", name);
  },
  changeRows: (sql, name) => sql.query("DELETE FROM auth_user WHERE username = $1", name),
};

export const betterAuth = {
  heading: "Better Auth",
  maxLength: 30,
  schemaSql: `CREATE TABLE "user" (id TEXT PRIMARY KEY, username TEXT UNIQUE, "displayUsername" TEXT)`,
  async signUp(sql, name) {
    if (!isLengthBetween(name, 3, 30) || /[^\w.]/.test(name)) return false;
    return sql.tryWrite(
      `INSERT INTO "user" VALUES (gen_random_uuid(), $1, $2)`,
      name.toLowerCase(),
      name,
    );
  },
  /** An account may have a display name and no username. */
  changeRows: (sql, name) =>
    sql.query(`INSERT INTO "user" VALUES (gen_random_uuid(), NULL, $1)`, name),
};

export const softDeletion = {
  heading: "Soft deletion",
  maxLength: 20,
  schemaSql: getCodeBlocks("Soft deletion", "sql")[0],
  signUp: (sql, name) => sql.tryWrite("INSERT INTO users (username) VALUES ($1)", name),
  /** Deletes or restores the latest row with this name. */
  changeRows: (sql, name) =>
    sql.tryWrite(
      `UPDATE users SET deleted_at = CASE WHEN deleted_at IS NULL THEN now() END
       WHERE id = (SELECT max(id) FROM users WHERE lower(username) = lower($1))`,
      name,
    ),
};

export const multipleTenants = {
  heading: "Multiple tenants",
  maxLength: 32,
  namespaces: ["1", "11", "42"],
  schemaSql: getCodeBlocks("Multiple tenants", "sql")[0],
  signUp: (sql, name, tenantId) =>
    sql.tryWrite("INSERT INTO members (tenant_id, username) VALUES ($1, $2)", tenantId, name),
  /** Moves the member `name` to another tenant. */
  changeRows: (sql, name, tenantId) =>
    sql.tryWrite(
      `UPDATE members SET tenant_id = CASE tenant_id WHEN 1 THEN 11 ELSE 1 END
       WHERE tenant_id = $1 AND lower(username) = lower($2)`,
      tenantId,
      name,
    ),
};
