import githubPaths from "github-reserved-names/reserved-names.json" with { type: "json" };
import { splitWords } from "./splitWords.ts";

/** Names that could impersonate the site's staff, including role mailboxes of RFC 2142. */
export const staffWords: ReadonlySet<string> = new Set(
  splitWords(`abuse admin administration administrator admins billing compliance customercare
    customerservice customersupport donotreply help helpdesk hostmaster info legal mailerdaemon
    marketing mod moderation moderator moderators mods noc noreply official operator owner postmaster
    root safety sales security ssladmin staff sudo superadmin superuser support sysadmin sysop system
    team usenet uucp verified webmaster do-not-reply mailer-daemon no-reply`),
);

/** Keywords that notify a group in chat software. Only the exact key does: "ALI" is not "all". */
export const mentionKeywords: ReadonlySet<string> = new Set(
  splitWords("all channel everybody everyone here room"),
);

/** GitHub reserves these for its own features, but they are plausible usernames. */
const allowedGithubPaths = new Set(splitWords("any cla garage ghost linux mac man mine ten"));

/** Names that would conflict with a route, a host name or a missing value. */
export const wellKnownPaths: ReadonlySet<string> = new Set([
  ...githubPaths.filter((path) => !allowedGithubPaths.has(path)),
  ...splitWords(`accounts app assets autoconfig autodiscover callback cdn cgi-bin config css delete deleted
    dev docs download edit email everyone false faq forgot-password ftp graphql guest health healthz
    http https imap img index isatap localhost log-in log-out mail me media messages metrics news null
    password pop3 privacy profile profiles public readyz register reset-password robots rss sign-in
    sign-out sign-up signout smtp sso subscribe true unknown unsubscribe upload uploads user verify
    webhook webhooks webmail well-known wpad www`),
]);

export const fileSuffixes: readonly string[] =
  splitWords(`asp aspx atom avif cgi css csv exe gif git htm html ico jpeg jpg js json
  jsp mjs pdf php png rss svg txt wasm webmanifest webp xml yaml yml zip`);
