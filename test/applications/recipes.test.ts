import { expect, test } from "@jest/globals";
import { describePostgres } from "../harness/databases.ts";
import { createSeededRandom } from "../harness/random.ts";
import * as models from "./models.ts";
import { createNameGenerator } from "./names.ts";
import { getCodeBlocks, startRecipe } from "./recipe.ts";

const generatedNameCount = 500;

describePostgres("the applications guide", () => {
  test.each(Object.values(models))(
    "$heading: every check and suggestion agrees with a sign-up",
    async (application) => {
      const { sql, checkUsername, signUp } = await startRecipe(application);
      const random = createSeededRandom(application.heading);
      const generateName = createNameGenerator(random, application);
      const generatedNames = Array.from({ length: generatedNameCount }, generateName);
      const disagreements = [];
      const counts = {
        AVAILABLE: 0,
        TAKEN: 0,
        INVALID: 0,
        TOO_LONG: 0,
        RESERVED: 0,
        suggestions: 0,
      };

      for (const name of [...(application.reservedNames ?? []), ...generatedNames]) {
        const namespace = application.namespaces && random.pick(application.namespaces);
        if (random.nextInt(5) === 0) await application.changeRows(sql, name, namespace);
        const { available, refusal, suggestions } = await checkUsername(name, namespace);
        counts[refusal?.code ?? "AVAILABLE"]++;
        if (available !== (await signUp(name, namespace))) disagreements.push({ name, refusal });
        for (const suggestion of available ? [] : suggestions) {
          counts.suggestions++;
          if (!(await signUp(suggestion, namespace))) disagreements.push({ name, suggestion });
        }
      }

      expect(disagreements).toEqual([]);
      for (const outcome of ["AVAILABLE", "TAKEN", "INVALID", "TOO_LONG", "suggestions"]) {
        expect(counts[outcome]).toBeGreaterThan(5);
      }
    },
  );

  test("Django: Dibs refuses the documented kinds of name that Django accepts", async () => {
    const { checkUsername, signUp } = await startRecipe(models.django);
    await signUp("straße");
    const expectedCodes = {
      ﬁona: "INVALID",
      "x²": "INVALID",
      a＿b: "INVALID",
      "x❶": "INVALID",
      "1דן": "INVALID",
      "rene\u0301": "INVALID",
      danדן: "INVALID",
      strasse: "TAKEN",
    };
    for (const [username, code] of Object.entries(expectedCodes)) {
      expect(await checkUsername(username)).toMatchObject({ username, refusal: { code } });
      expect(await signUp(username)).toBe(true);
    }
  });

  test("Django: Dibs accepts a letter that normalization splits, which Django rejects", async () => {
    const { checkUsername, signUp } = await startRecipe(models.django);
    expect(await checkUsername("\u095b\u0930")).toMatchObject({ available: true });
    expect(await signUp("\u095b\u0930")).toBe(false);
  });

  test("Discourse: a staged user's name is taken", async () => {
    const { sql, checkUsername } = await startRecipe(models.discourse);
    await sql.query("INSERT INTO users VALUES (DEFAULT, 'Ann', 'ann', true)");
    expect(await checkUsername("ann")).toMatchObject({ refusal: { code: "TAKEN" } });
  });

  test("Gitea: with the redirects attached, Dibs refuses an old name that Gitea accepts", async () => {
    const [recipe, attachRedirects] = getCodeBlocks("Gitea", "sh");
    const { sql, checkUsername, signUp } = await startRecipe(
      models.gitea,
      attachRedirects + recipe,
    );
    await signUp("Ann");
    await models.gitea.changeRows(sql, "Ann");
    expect(await checkUsername("ann")).toMatchObject({ refusal: { code: "TAKEN" } });
    expect(await signUp("ann")).toBe(true);
  });

  test("Better Auth: a name with outer white space is accepted only as Dibs returns it", async () => {
    const { checkUsername, signUp } = await startRecipe(models.betterAuth);
    expect(await checkUsername(" ann ")).toMatchObject({ username: "ann", available: true });
    expect(await signUp(" ann ")).toBe(false);
  });
});
