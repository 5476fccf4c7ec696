import { ApolloServer } from "@apollo/server";
import { startStandaloneServer } from "@apollo/server/standalone";
import { PrismaBetterSqlite3 } from "@prisma/adapter-better-sqlite3";
import { PrismaPg } from "@prisma/adapter-pg";
import { PrismaClient as PostgresClient } from "../../src/generated/postgres/client.ts";
import { PrismaClient as SqliteClient } from "../../src/generated/sqlite/client.ts";
import { createResolvers, typeDefs } from "./api.ts";
import { databaseUrl, host, port, sqlitePath, sqlitePragmas } from "./settings.ts";

async function connect(): Promise<SqliteClient> {
  if (!sqlitePath) {
    const adapter = new PrismaPg({ connectionString: databaseUrl, max: 20 });
    return new PostgresClient({ adapter }) as unknown as SqliteClient;
  }
  const prisma = new SqliteClient({ adapter: new PrismaBetterSqlite3({ url: databaseUrl }) });
  for (const pragma of sqlitePragmas) await prisma.$queryRawUnsafe(pragma);
  return prisma;
}

const { claim } = await connect();

const resolvers = createResolvers({
  async findKeys(keys) {
    const rows = await claim.findMany({ where: { key: { in: keys } }, select: { key: true } });
    return rows.map((row) => row.key);
  },
  async insertUser(username, key) {
    try {
      return Number((await claim.create({ data: { username, key }, select: { id: true } })).id);
    } catch (error) {
      if ((error as { code?: string }).code !== "P2002") throw error;
      return undefined;
    }
  },
});

const server = new ApolloServer({ typeDefs, resolvers, stopOnTerminationSignals: false });
await startStandaloneServer(server, { listen: { host, port } });
