export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Label extends Box {
  text: string;
  /** Whether the label is far enough from its point to need a connecting line. */
  needsLeaderLine: boolean;
}

const LABEL_HEIGHT = 15;
const POINT_RADIUS = 6;
const MIN_LABEL_DISTANCE = 9;
const DIRECTIONS = [0, 180, -45, 45, -135, 135, -90, 90].map(
  (degrees) => (degrees * Math.PI) / 180,
);

let canvasContext: CanvasRenderingContext2D | null = null;

function measureTextWidth(text: string): number {
  canvasContext ??= document.createElement("canvas").getContext("2d");
  if (!canvasContext) return 8 * text.length;
  canvasContext.font = `500 11px ${getComputedStyle(document.body).fontFamily}`;
  return 1.05 * canvasContext.measureText(text).width + 2;
}

const boxesOverlap = (a: Box, b: Box) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

const isBoxInside = (a: Box, b: Box) =>
  a.x >= b.x && a.y >= b.y && a.x + a.width <= b.x + b.width && a.y + a.height <= b.y + b.height;

type Point = Pick<Box, "x" | "y">;

/** Returns zero-size boxes along `line`, spaced less than `LABEL_HEIGHT` apart. */
const samplePolyline = (line: Point[]) =>
  line.flatMap((from, index) => {
    const to = line[index + 1] ?? from;
    const length = Math.floor(Math.hypot(to.x - from.x, to.y - from.y) / POINT_RADIUS);
    return Array.from({ length }, (_, step) => ({
      x: from.x + ((to.x - from.x) * step) / length,
      y: from.y + ((to.y - from.y) * step) / length,
      width: 0,
      height: 0,
    }));
  });

/**
 * Positions a label for each of `points`, in order. A label uses the first of the point's `texts`
 * that fits inside `bounds` without overlapping a point, `line` or an earlier label. The result is
 * undefined for a point if none of its texts fits.
 */
export function layoutLabels(points: (Point & { texts: string[] })[], line: Point[], bounds: Box) {
  const pointBoxes = points.map(({ x, y }) => ({
    x: x - POINT_RADIUS,
    y: y - POINT_RADIUS,
    width: 2 * POINT_RADIUS,
    height: 2 * POINT_RADIUS,
  }));
  const occupiedBoxes: Box[] = [...pointBoxes, ...samplePolyline(line)];
  return points.map(({ x, y, texts }): Label | undefined => {
    for (const text of texts) {
      const width = measureTextWidth(text);
      for (const distance of [MIN_LABEL_DISTANCE, 22]) {
        for (const angle of DIRECTIONS) {
          const [dx, dy] = [Math.cos(angle), Math.sin(angle)];
          const box = {
            x: x + distance * dx + ((Math.round(dx) - 1) * width) / 2,
            y: y + distance * dy + ((Math.round(dy) - 1) * LABEL_HEIGHT) / 2,
            width,
            height: LABEL_HEIGHT,
          };
          if (!isBoxInside(box, bounds) || occupiedBoxes.some((other) => boxesOverlap(box, other)))
            continue;
          occupiedBoxes.push(box);
          return { ...box, text, needsLeaderLine: distance > MIN_LABEL_DISTANCE };
        }
      }
    }
    return undefined;
  });
}
