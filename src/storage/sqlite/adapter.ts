// The build bundles the adapter into this file. As a dependency it would bring users a second,
// older better-sqlite3 that compiles from source.
export { PrismaBetterSqlite3 } from "@prisma/adapter-better-sqlite3";
