// Packs a prompt set and the images and PDFs that its rows name into a ZIP archive.

const NAMED_FILE_PATTERN =
  /It names the file (.+?)\. Upload a ZIP archive.*|Its file (.+) is not in the archive\./s;
const MEDIA_PATTERN = /\.(png|jpe?g|gif|webp|pdf)$/i;

/** Returns the path of the file that the upload `error` reports as missing, if it does. */
export function findMissingPath(error = ""): string | undefined {
  const match = NAMED_FILE_PATTERN.exec(error);
  return match?.[1] ?? match?.[2];
}

type SelectedFile = Pick<File, "name" | "webkitRelativePath">;

const splitPath = (path: string) => path.split("/").filter((part) => part && part !== ".");
const getPathParts = (file: SelectedFile) => splitPath(file.webkitRelativePath || file.name);

/**
 * Returns `files` by their paths relative to the set. A browser does not reveal where a file is, so
 * the offset is derived from `namedPath`, which a row names. All files get that one offset, so a
 * file never stands in for another of the same name.
 */
export function locateFiles<T extends SelectedFile>(files: T[], namedPath: string): Map<string, T> {
  const namedParts = splitPath(namedPath);
  const [best, secondBest] = files
    .map((file) => {
      const parts = getPathParts(file);
      let sharedCount = 0;
      while (
        sharedCount < parts.length &&
        parts.at(-1 - sharedCount) === namedParts.at(-1 - sharedCount)
      )
        sharedCount++;
      return { sharedCount, prefix: parts.slice(0, parts.length - sharedCount) };
    })
    .sort((a, b) => b.sharedCount - a.sharedCount || a.prefix.length - b.prefix.length);
  if (!best?.sharedCount) return new Map();
  if (
    best.sharedCount === secondBest?.sharedCount &&
    best.prefix.length === secondBest.prefix.length
  )
    throw new Error(
      `Several of the files could be ${namedPath}. Choose the directory that the set refers to.`,
    );
  const namedPrefix = namedParts.slice(0, -best.sharedCount);
  const extension = namedPath.slice(namedPath.lastIndexOf("."));
  return new Map(
    files.flatMap((file) => {
      const parts = getPathParts(file);
      const isInside = best.prefix.every((part, index) => parts[index] === part);
      const isMedia = MEDIA_PATTERN.test(file.name) || file.name.endsWith(extension);
      return isInside && isMedia
        ? [[[...namedPrefix, ...parts.slice(best.prefix.length)].join("/"), file] as const]
        : [];
    }),
  );
}

export async function buildSetArchive(
  table: File,
  files: File[],
  namedPath: string,
): Promise<File> {
  const members = locateFiles(files, namedPath).set(table.name, table);
  const { downloadZip } = await import("client-zip");
  const archive = downloadZip([...members].map(([name, input]) => ({ name, input })));
  return new File([await archive.blob()], table.name);
}
