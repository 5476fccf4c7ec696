import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import { describeIfAvailable } from "../harness/prerequisites.ts";

const dataDirectory = process.env.DIBS_TEST_DATA;

export const describeWithData = describeIfAvailable(
  dataDirectory,
  "the public test data in DIBS_TEST_DATA",
);
export const readData = (path) => readFileSync(join(dataDirectory, path), "utf8");

/** `kind` is forenames or surnames. */
export const readNameRows = (kind) =>
  parse(readData(`names/common-${kind}-by-country.csv`), { bom: true, columns: true });

export const readPersonalNames = (column) =>
  ["forenames", "surnames"].flatMap(readNameRows).map((row) => row[column]);
