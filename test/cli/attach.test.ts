import { expect, test } from "@jest/globals";
import { describePostgres, createPostgresDatabase } from "../harness/databases.ts";
import { runDibs } from "../harness/service.ts";

const attach = ["attach", "--table", "users", "--column", "login"];

test.each([[attach], [["detach"]]])("%j needs PostgreSQL", async (args) => {
  expect(await runDibs(args)).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("Set DIBS_DATABASE_URL"),
  });
});

describePostgres("the attach command", () => {
  async function createApplication() {
    const database = await createPostgresDatabase();
    await database.sql(
      "CREATE TABLE users (login TEXT, tenant INT); CREATE TABLE teams (slug TEXT)",
    );
    return {
      runCommand: (...args) => runDibs(args, { DIBS_DATABASE_URL: database.url }, { input: "bob" }),
      listTriggers: () => database.sql("SELECT FROM pg_trigger WHERE tgrelid = 'users'::REGCLASS"),
    };
  }
  const attachTeams = ["attach", "--table", "teams", "--column", "slug", "--namespace", "teams"];

  test("with --print, prints the SQL and creates no trigger", async () => {
    const { runCommand, listTriggers } = await createApplication();
    expect((await runCommand(...attach, "--print")).stdout).toMatch(/CREATE .*TRIGGER/);
    expect(await listTriggers()).toEqual([]);
  });

  test("lists every source with its predicate and namespace", async () => {
    const { runCommand } = await createApplication();
    await runCommand(...attach, "--where", "tenant > 0", "--namespace-column", "tenant");
    expect(await runCommand(...attachTeams)).toMatchObject({
      status: 0,
      stderr: expect.stringContaining(
        "Source: public.users.login where (tenant > 0), in the namespace of column tenant\n" +
          "Source: public.teams.slug, in namespace 'teams'\n",
      ),
    });
  });

  test("detach --table removes that table's trigger and lists the remaining sources", async () => {
    const { runCommand, listTriggers } = await createApplication();
    await runCommand(...attach);
    await runCommand(...attachTeams);
    expect(await runCommand("detach", "--table", "users")).toMatchObject({
      status: 0,
      stderr: "Detached users.\nStill attached: public.teams.slug.\n",
    });
    expect(await listTriggers()).toEqual([]);
  });

  test.each([[["import", "-"]], [["import", "-", "--dry-run"]], [["export"]]])(
    "makes %j fail",
    async (args) => {
      const { runCommand } = await createApplication();
      await runCommand(...attach);
      expect(await runCommand(...args)).toMatchObject({
        status: 1,
        stdout: "",
        stderr: expect.stringMatching(/^dibs: Dibs is attached.*\n$/),
      });
    },
  );

  test.each([
    [["detach"], 1],
    [["detach", "--use-claims"], 0],
  ])("after %j, import exits with status %i", async (args, status) => {
    const { runCommand } = await createApplication();
    await runCommand(...attach);
    await runCommand(...args);
    expect(await runCommand("import", "-")).toMatchObject({ status });
  });
});
