import { expect, test } from "vitest";
import { locateFiles } from "./setArchive";

const toFile = (path: string) => ({
  name: path.split("/").at(-1) ?? "",
  webkitRelativePath: path.includes("/") ? path : "",
});

test.each([
  ["./images/a.png", ["a.png", "b.pdf", "notes.txt"], ["images/a.png", "images/b.pdf"]],
  ["cats/1.png", ["set/dogs/1.png", "set/cats/1.png"], ["dogs/1.png", "cats/1.png"]],
  ["/home/ann/scans/1.png", ["scans/1.png"], ["home/ann/scans/1.png"]],
  ["../scans/1.png", ["scans/1.png"], ["../scans/1.png"]],
  ["1.png", ["set/small/1.png", "set/1.png"], ["small/1.png", "1.png"]],
  ["a.png", ["b.png"], []],
])("locateFiles derives the offset from %s", (namedPath, paths, expectedPaths) => {
  expect([...locateFiles(paths.map(toFile), namedPath).keys()]).toEqual(expectedPaths);
});

test("locateFiles rejects files that match the named path equally well", () => {
  const files = ["set/train/1.png", "set/test/1.png"].map(toFile);
  expect(() => locateFiles(files, "1.png")).toThrow("Several of the files could be 1.png");
});
