import { createTransport, type Transport, type TransportResponse } from "@graphiql/toolkit";
import { GraphiQL, HISTORY_PLUGIN, QUERY_BUILDER_PLUGIN } from "graphiql";
import { createElement } from "react";
import { createRoot } from "react-dom/client";
import { getKeyHeaders } from "../apiKey.ts";
import { getElement } from "../dom.ts";
import { tabStorage } from "../storage.ts";
import examples from "./examples.graphql";
import { initializeKeyForm, verifyKey } from "./keyForm.ts";
import "./playground.css";

globalThis.MonacoEnvironment = {
  getWorker(_id, label) {
    const name = label === "graphql" || label === "json" ? label : "editor";
    return new Worker(new URL(`${name}.worker.js`, import.meta.url), { type: "module" });
  },
};

const httpTransport = createTransport({
  url: location.pathname,
  supportedMethods: ["POST"],
  enableIncrementalDelivery: false,
});

const transport: Transport = {
  ...httpTransport,
  async send(request) {
    // The key is added here because the headers editor would display it and save it in history.
    const headers = { ...getKeyHeaders(), ...request.headers };
    // Without incremental delivery or subscriptions, `send` returns a single response.
    const response = await (httpTransport.send({
      ...request,
      headers,
    }) as Promise<TransportResponse>);
    // GraphiQL displays "Connection error" unless `ok`, which a GraphQL error also makes false.
    return { ...response, ok: response.ok || Object.hasOwn(response.body ?? {}, "errors") };
  },
};

const storage: typeof tabStorage = {
  getItem: (key) => tabStorage.getItem(key),
  setItem: (key, value) => tabStorage.setItem(key, value),
  removeItem: (key) => tabStorage.removeItem(key),
  get length() {
    return tabStorage.length;
  },
  // The "Clear data" button, which also deletes the key.
  clear() {
    tabStorage.clear();
    void verifyKey();
  },
};

const logo = createElement("img", { src: "assets/icon.svg", alt: "", width: 20, height: 20 });

initializeKeyForm();
createRoot(getElement("#graphiql")).render(
  createElement(GraphiQL, {
    transport,
    // History saves headers typed by hand, so it also uses session storage. The collections
    // plugin is omitted because it saves them in local storage.
    storage,
    plugins: [HISTORY_PLUGIN, QUERY_BUILDER_PLUGIN],
    showPersistHeadersSettings: false,
    defaultTabs: examples.split(/(?<=^\}\r?\n)\r?\n/m).map((query) => ({ query })),
    defaultQuery: "",
    brand: createElement("a", { className: "brand", href: "./" }, logo, "Dibs"),
  }),
);
