import { checkOnce, type CheckOnceOptions } from "./checkOnce.ts";
import type { Availability } from "../registry/types.ts";
import { exitStatus } from "./exitStatus.ts";
import { escapeControlCharacters } from "./terminal.ts";

export interface CheckFlags {
  namespace?: string;
  json?: boolean;
}

export async function runCheck(usernames: string[], settings: CheckOnceOptions, flags: CheckFlags) {
  const results = await checkOnce(flags.namespace ?? "", usernames, settings);
  console.log(results.map(flags.json ? formatJson : formatText).join("\n"));
  if (results.some(({ available }) => !available)) process.exitCode = exitStatus.refusedName;
}

const formatJson = ({ username, available, refusal }: Availability) =>
  JSON.stringify({ username, available, refusal });

function formatText({ username, refusal }: Availability): string {
  const fields = refusal ? [username, refusal.code, refusal.message] : [username, "AVAILABLE"];
  return fields.map(escapeControlCharacters).join("\t");
}
