import { createWriteStream } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { type Context, createTempDirectory, openContext } from "../context.ts";
import { createDibsDatabase, type DatabaseKind, databaseKinds } from "../databases.ts";
import { measureThroughput } from "../load.ts";
import { asciiPrefix, getNameAt } from "../names.ts";
import { executeSql } from "../postgres.ts";
import { dibsCommand, startProcess } from "../processes.ts";
import { formatCompact, type Row, type Table } from "../report.ts";
import { executeOperation, type Server, startDibs } from "../servers.ts";
import { type Workload, workloads } from "../workloads.ts";

const namesPerNamespace = 10;
const linesPerWrite = 10_000;

/** Each name is in the namespace that load.lua computes for it. A count of 0 selects the default. */
function* generateCsv(nameCount: number, namespaceCount: number): Generator<string> {
  yield "username,namespace\n";
  for (let start = 0; start < nameCount; start += linesPerWrite) {
    yield Array.from({ length: Math.min(linesPerWrite, nameCount - start) }, (_, offset) => {
      const name = getNameAt(start + offset);
      const namespaceIndex = Number(name.slice(asciiPrefix.length)) % namespaceCount;
      return `${name},${namespaceCount > 0 ? `tenant${namespaceIndex}` : ""}\n`;
    }).join("");
  }
}

async function startImportedServer(
  context: Context,
  kind: DatabaseKind,
  namespaceCount: number,
): Promise<Server> {
  const { url } = await createDibsDatabase(context, kind, 0);
  const path = join(createTempDirectory(context), "names.csv");
  await pipeline(generateCsv(context.names, namespaceCount), createWriteStream(path));
  await startProcess([...dibsCommand, "import", path], { DIBS_DATABASE_URL: url }).finished;
  if (kind === "PostgreSQL") await executeSql(url, "VACUUM FREEZE ANALYZE");
  const database = { url, nameCount: context.names, namespaceCount };
  return startDibs(context, database, { DIBS_PUBLIC_NAMESPACES: "all" });
}

function addNamespaceArgument(workload: Workload): Workload {
  return {
    ...workload,
    query: workload.query
      .replace("$name: String!", "$&, $namespace: String")
      .replace("username: $name", "$&, namespace: $namespace"),
    variables: { ...workload.variables, namespace: "@namespace@" },
  };
}

async function measureNamespaces(
  parent: Context,
  kind: DatabaseKind,
  namespaceCount: number,
): Promise<Row[]> {
  await using context = openContext(parent);
  const single = await startImportedServer(context, kind, 0);
  const many = await startImportedServer(context, kind, namespaceCount);
  const getFilterMegabytes = async (server: Server) =>
    (await executeOperation(server, "{ filter { bytes } }")).bytes / 1e6;
  const rows: Row[] = [
    {
      workload: "Filter size",
      unit: "MB",
      dibs: await getFilterMegabytes(many),
      comparison: { name: "one namespace", value: await getFilterMegabytes(single) },
      target: { atMost: 1 },
    },
  ];

  // A run fails if a stored name is not found in the namespace that load.lua computes.
  const takenCheck = {
    ...workloads.check,
    title: "Minimal check, every name taken",
    variables: { name: "@taken@" },
    expectedText: '"available":false',
  };
  for (const workload of [workloads.check, takenCheck, workloads.register]) {
    const rate = await measureThroughput(context, {
      single: [single, workload],
      many: [many, addNamespaceArgument(workload)],
    });
    rows.push({
      workload: workload.title,
      unit: "requests/s",
      dibs: rate.many,
      comparison: { name: "one namespace", value: rate.single },
      target: workload === takenCheck ? undefined : { atLeast: 0.9 },
    });
  }
  return rows;
}

/** The same names in many small namespaces and in the default one. */
export async function* runNamespacesSuite(context: Context): AsyncGenerator<Table> {
  const namespaceCount = Math.ceil(context.names / namesPerNamespace);
  for (const kind of databaseKinds) {
    yield {
      title: `${formatCompact(context.names)} names in ${formatCompact(namespaceCount)} namespaces on ${kind}`,
      rows: await measureNamespaces(context, kind, namespaceCount),
    };
  }
}
