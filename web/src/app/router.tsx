import type { ComponentProps, MouseEvent } from "react";
import { create } from "zustand";
import { closeDrawer } from "./layout";

export const usePath = create(() => location.pathname);

addEventListener("popstate", () => usePath.setState(location.pathname));

export function navigate(path: string) {
  if (path !== location.pathname + location.hash) history.pushState(null, "", path);
  usePath.setState(location.pathname);
  closeDrawer();
}

export function Link({ href, ...rest }: ComponentProps<"a"> & { href: string }) {
  const isCurrent = usePath((path) => path === href || path.startsWith(`${href}/`));
  function handleClick(event: MouseEvent) {
    if (event.metaKey || event.ctrlKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    navigate(href);
  }
  return (
    <a href={href} aria-current={isCurrent ? "page" : undefined} onClick={handleClick} {...rest} />
  );
}
