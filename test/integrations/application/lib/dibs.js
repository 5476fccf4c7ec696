import { createDibs } from "dibs-graphql";

export function getDibs() {
  const { DIBS_DATA_DIR: dataDir, DIBS_DATABASE_URL: databaseUrl } = process.env;
  return (globalThis.dibs ??= createDibs({ dataDir, databaseUrl }).catch((error) => {
    globalThis.dibs = undefined;
    throw error;
  }));
}
