/**
 * Returns accessors for the JSON value in `localStorage` under `abreast.<name>`. They never throw,
 * so that an exceeded quota or disabled storage does not break the page.
 */
export function createStorageItem<T>(name: string) {
  const key = `abreast.${name}`;
  return {
    read(): T | null {
      try {
        return JSON.parse(localStorage.getItem(key) ?? "null");
      } catch {
        return null;
      }
    },
    write(value: T | null) {
      try {
        localStorage.removeItem(key);
        if (value !== null) localStorage.setItem(key, JSON.stringify(value));
      } catch (error) {
        console.warn(`Failed to write ${key} to localStorage.`, error);
      }
    },
  };
}
