import { create } from "zustand";
import { createStorageItem } from "../ui/storage";

export type Theme = "system" | "light" | "dark";

const mobileQuery = matchMedia("(max-width: 720px)");
const themeStorage = createStorageItem<Theme>("theme");
const sidebarStorage = createStorageItem<boolean>("sidebar");

const computeLayout = () => ({
  isMobile: mobileQuery.matches,
  isSidebarOpen: !mobileQuery.matches && (sidebarStorage.read() ?? true),
});

export const useLayoutStore = create(computeLayout);

mobileQuery.addEventListener("change", () => useLayoutStore.setState(computeLayout()));

export function toggleSidebar() {
  const isSidebarOpen = !useLayoutStore.getState().isSidebarOpen;
  useLayoutStore.setState({ isSidebarOpen });
  if (!mobileQuery.matches) sidebarStorage.write(isSidebarOpen);
}

/** Closes the sidebar in the mobile layout, where it covers the page. */
export function closeDrawer() {
  if (mobileQuery.matches) useLayoutStore.setState({ isSidebarOpen: false });
}

export const getTheme = () => themeStorage.read() ?? "system";

function applyTheme() {
  document.documentElement.dataset.theme = getTheme();
}

export function setTheme(theme: Theme) {
  themeStorage.write(theme);
  applyTheme();
}

applyTheme();
addEventListener("storage", applyTheme);
