import { useUsernameCheck } from "dibs-graphql/react";
import { createElement } from "react";
import { renderToString } from "react-dom/server";

function Status() {
  return createElement("p", null, useUsernameCheck("", { url: "http://localhost/graphql" }).status);
}

console.log(renderToString(createElement(Status)));
