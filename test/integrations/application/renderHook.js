import { createElement } from "react";
import { renderToString } from "react-dom/server";

const { useUsernameCheck } = await import(`${process.argv[2]}/react`);

function Status() {
  return createElement("p", null, useUsernameCheck("", { url: "http://localhost/graphql" }).status);
}

console.log(renderToString(createElement(Status)));
