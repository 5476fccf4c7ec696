import { Kind, parse, print, visit } from "graphql";
import type { DefinitionNode, ObjectTypeDefinitionNode } from "graphql";
import { sdl } from "../generated/sdl.ts";
import type { PublicNamespaces } from "../registry/types.ts";

const publicFields = new Set(["usernameAvailable", "usernamesAvailable"]);

/** Prints the public root fields and the types reachable from them. */
function printPublicSchema(omittedArguments: string[]): string {
  const definitionsByName = new Map<string, DefinitionNode>();
  for (const definition of parse(sdl).definitions) {
    if ("name" in definition && definition.name) {
      definitionsByName.set(definition.name.value, definition);
    }
  }
  const { kind, name, fields = [] } = definitionsByName.get("Query") as ObjectTypeDefinitionNode;
  const query: DefinitionNode = {
    kind,
    name,
    fields: fields
      .filter((field) => publicFields.has(field.name.value))
      .map((field) => ({
        ...field,
        arguments:
          field.arguments?.filter((argument) => !omittedArguments.includes(argument.name.value)) ??
          [],
      })),
  };

  // Iteration also visits the definitions that are added during it.
  const reachableDefinitions = new Set<DefinitionNode>([query]);
  for (const definition of reachableDefinitions) {
    visit(definition, {
      [Kind.NAMED_TYPE](type) {
        const referenced = definitionsByName.get(type.name.value);
        if (referenced) reachableDefinitions.add(referenced);
      },
    });
  }
  return print({ kind: Kind.DOCUMENT, definitions: [...reachableDefinitions] });
}

export const publicSdl: string = printPublicSchema(["externalId"]);

/**
 * What a federation gateway composes. It cannot route to a field or argument that is absent from
 * this. A gateway may send the API key for anonymous clients, so nothing that needs the key is here.
 */
export function printSubgraphSchema(publicNamespaces: PublicNamespaces): string {
  const schema = printPublicSchema(
    publicNamespaces === "all" ? ["externalId"] : ["externalId", "namespace"],
  );
  return `extend schema @link(url: "https://specs.apollo.dev/federation/v2.0")\n\n${schema}\n`;
}
