import { useEffect } from "react";
import { create } from "zustand";

type Loader<Module> = () => Promise<Module>;

const requestedLoaders = new Set<Loader<unknown>>();
const useModuleStore = create(() => new Map<Loader<unknown>, unknown>());

/**
 * Calls `load` on first use, and returns the cached module. Returns null while the module is
 * loading, if loading failed, or if `load` is undefined.
 */
export function useLazyModule<Module>(load?: Loader<Module>): Module | null {
  useEffect(() => {
    if (!load || requestedLoaders.has(load)) return;
    requestedLoaders.add(load);
    const cacheModule = (module: Module) =>
      useModuleStore.setState((modules) => new Map(modules).set(load, module), true);
    load().then(cacheModule, console.warn);
  }, [load]);
  return useModuleStore((modules) => (load && (modules.get(load) as Module | undefined)) ?? null);
}
