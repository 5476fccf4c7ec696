import { tabStorage } from "./storage.ts";

const storageKey = "dibs:key";

export function saveKey(key: string): void {
  // `fetch` throws on most other characters. With the replacement, the server rejects the key.
  tabStorage.setItem(storageKey, key.replaceAll(/[^ -~]/g, "?"));
}

export function clearKey(): void {
  tabStorage.removeItem(storageKey);
}

/** Returns the authorization header for this tab's key, or undefined if there is no key. */
export function getKeyHeaders(): Record<string, string> | undefined {
  const key = tabStorage.getItem(storageKey);
  return key ? { authorization: `Bearer ${key}` } : undefined;
}

/** Saves the key of a `#key=…` link and removes it from the URL. Returns false if there is none. */
export function consumeKeyFromUrl(): boolean {
  // A "+" in a pasted key is a plus, never a space.
  const key = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get("key");
  if (key === null) return false;
  saveKey(key);
  history.replaceState(null, "", location.pathname + location.search);
  return true;
}
