type TabStorage = Pick<Storage, "getItem" | "setItem" | "removeItem" | "clear" | "length">;

function createMemoryStorage(): TabStorage {
  const items = new Map<string, string>();
  return {
    getItem: (key) => items.get(key) ?? null,
    setItem: (key, value) => void items.set(key, value),
    removeItem: (key) => void items.delete(key),
    clear: () => items.clear(),
    get length() {
      return items.size;
    },
  };
}

function openStorage(): TabStorage {
  try {
    return sessionStorage;
  } catch {
    // The getter throws a SecurityError if the browser blocks site data.
    return createMemoryStorage();
  }
}

/** Session storage, which both pages share and which is discarded when the tab closes. */
export const tabStorage = openStorage();
