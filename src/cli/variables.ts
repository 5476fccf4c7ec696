import { diff } from "node:util";
import { allOptions, type OptionDefinition } from "../config/options.ts";

export const getVariableName = (name: string) =>
  `DIBS_${name.replace(/[A-Z]/g, "_$&").toUpperCase()}`;

const settingVariables = Object.entries<OptionDefinition>(allOptions).map(
  ([name, { settingName = name }]) => getVariableName(settingName),
);

/** An application and Dibs's own tests read these, often from the same environment. */
const otherVariablePattern = /^DIBS_(URL$|TEST_)/;

/** Kubernetes sets these in every pod for each Service, such as dibs or dibs-db, in its namespace. */
export function isKubernetesServiceLink(name: string, value: string): boolean {
  return (
    /_SERVICE_(HOST$|PORT(_|$))|_PORT_\d+_(TCP|UDP|SCTP)(_|$)/.test(name) ||
    (name.endsWith("_PORT") && /^(tcp|udp|sctp):\/\//.test(value))
  );
}

/** The fraction of characters that differ, so that a short name is not the nearest to every other. */
function computeDistance(first: string, second: string): number {
  const editCount = diff(first, second).filter(([operation]) => operation !== 0).length;
  return editCount / (first.length + second.length);
}

function findNearestName(name: string): string {
  return settingVariables.reduce((nearest, candidate) =>
    computeDistance(name, candidate) < computeDistance(name, nearest) ? candidate : nearest,
  );
}

/** The non-empty variables that start with DIBS_, in any case, and have no effect. */
export function findUnknownVariables(
  variables: NodeJS.Dict<string>,
): { name: string; nearestName: string }[] {
  return Object.entries(variables).flatMap(([name, value = ""]) => {
    const upperCaseName = name.toUpperCase();
    if (!upperCaseName.startsWith("DIBS_") || value.trim() === "") return [];
    // On Windows, a lookup in process.env ignores case.
    const isRead = settingVariables.includes(upperCaseName) && variables[upperCaseName] === value;
    if (isRead || otherVariablePattern.test(name) || isKubernetesServiceLink(name, value))
      return [];
    return [{ name, nearestName: findNearestName(upperCaseName) }];
  });
}
