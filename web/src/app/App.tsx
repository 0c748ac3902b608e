import "./app.css";
import { Suspense, useDeferredValue, useEffect } from "react";
import { bootData } from "../api/boot";
import { Button } from "../ui/Button";
import { DialogHost } from "../ui/dialogs";
import { ErrorBoundary } from "../ui/ErrorBoundary";
import { EmptyState } from "../ui/Notice";
import { Toasts } from "../ui/toast";
import { registerShortcuts } from "./commands";
import { useLayoutStore } from "./layout";
import { usePath } from "./router";
import { renderRoute } from "./routes";
import { Sidebar } from "./Sidebar";

const ERROR_FALLBACK = (
  <EmptyState title="The page has to be reloaded" text="Your sessions and your draft are saved.">
    <Button onClick={() => location.reload()}>Reload</Button>
  </EmptyState>
);

export function App() {
  const requestedPath = usePath();
  // With a deferred path, a lazy page is rendered as soon as it loads. Otherwise React would show
  // the Suspense fallback for at least 300 ms.
  const path = useDeferredValue(requestedPath, bootData.session ? requestedPath : "");
  const { isSidebarOpen, isMobile } = useLayoutStore();
  useEffect(registerShortcuts, []);
  return (
    <div className="app">
      {isSidebarOpen && <Sidebar />}
      <main inert={isSidebarOpen && isMobile}>
        <Suspense>
          <ErrorBoundary key={path} fallback={ERROR_FALLBACK}>
            {path && renderRoute(path)}
          </ErrorBoundary>
        </Suspense>
      </main>
      <DialogHost />
      <Toasts />
    </div>
  );
}
