/** A detached input that nothing references can be garbage-collected before its picker opens. */
const pendingInputs = new Set<HTMLInputElement>();

/** Opens the browser's file picker. Resolves to an empty array if the user cancels. */
export function openFilePicker(options: {
  accept?: string;
  multiple?: boolean;
  webkitdirectory?: boolean;
}): Promise<File[]> {
  const input = Object.assign(document.createElement("input"), { type: "file", ...options });
  return new Promise((resolve) => {
    pendingInputs.add(input);
    input.onchange = input.oncancel = () => {
      pendingInputs.delete(input);
      resolve([...(input.files ?? [])]);
    };
    input.click();
  });
}

export function downloadFile(href: string, fileName = "") {
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
}

export function downloadBlob(blob: Blob, fileName: string) {
  const url = URL.createObjectURL(blob);
  downloadFile(url, fileName);
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
