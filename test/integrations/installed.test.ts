// One file, so that every integration shares one `npm pack` and one install. To add one, put its
// files and dependencies in ./application and its tests in ./suites.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, jest } from "@jest/globals";
import { createProject } from "./project.ts";
import { declareBetterAuthTests } from "./suites/betterAuth.ts";
import { declareClientTests } from "./suites/clients.ts";
import { declareExportTests } from "./suites/exports.ts";
import { declareFederationTests } from "./suites/federation.ts";
import { declareNextjsTests } from "./suites/nextjs.ts";

jest.setTimeout(600_000);

const project = createProject();
beforeAll(async () => {
  cpSync(join(import.meta.dirname, "application"), project.resolvePath(), { recursive: true });
  await project.installPackages(...Object.values(await project.packPackages()));
});

describe("package exports", () => declareExportTests(project));
describe("GraphQL clients", () => declareClientTests(project));
describe("Apollo Gateway", () => declareFederationTests(project));
describe("Better Auth", () => declareBetterAuthTests(project));
describe("Next.js", () => declareNextjsTests(project));
