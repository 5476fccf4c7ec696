import { SetupError } from "../errors.ts";
import type { Log } from "../log.ts";
import {
  attach,
  type AttachOptions,
  buildAttachScript,
  detach,
} from "../storage/postgres/attach/commands.ts";
import { type DatabaseOptions, locateDatabase } from "../storage/open.ts";

export type AttachFlags = Omit<AttachOptions, "url"> & { print?: boolean };

const printMessage = (_fields: object, message: string) => console.error(message);
const log: Log = { info: printMessage, warn: printMessage, error: printMessage };

function getPostgresUrl(settings: DatabaseOptions): string {
  const location = locateDatabase(settings);
  if (location.kind === "postgres") return location.url;
  throw new SetupError("Attaching needs PostgreSQL. Set DIBS_DATABASE_URL to postgresql://…");
}

export async function runAttach(settings: DatabaseOptions, { print, ...source }: AttachFlags) {
  const url = getPostgresUrl(settings);
  if (print) console.log(await buildAttachScript({ ...source, url }));
  else await attach({ ...source, url, log });
}

export async function runDetach(
  settings: DatabaseOptions,
  { table, useClaims }: { table?: string; useClaims?: boolean },
) {
  await detach({ url: getPostgresUrl(settings), table, useClaims, log });
}
