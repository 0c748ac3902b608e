/// <reference types="vitest/config" />
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  build: {
    outDir: "../src/abreast/static",
    emptyOutDir: true,
    // These are the oldest supported browsers. `lib` in tsconfig.json lists only the APIs that all
    // of them implement.
    target: ["chrome123", "firefox128", "safari18"],
    // The content security policy allows no font from a data: URL.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 2000,
    reportCompressedSize: false,
    rolldownOptions: { input: ["index.html", "docs.html", "review.html", "shared.html"] },
  },
  test: {
    pool: "threads",
    setupFiles: ["tools/test-setup.ts"],
    restoreMocks: true,
    unstubGlobals: true,
  },
});
