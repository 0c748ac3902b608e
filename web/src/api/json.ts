declare global {
  interface JSON {
    rawJSON(text: string): unknown;
    isRawJSON?(value: unknown): boolean;
  }
}

const LONG_INTEGER_PATTERN = /(?:^|[\s:,[])-?\d{16}/;

const reviveLongInteger = (_: string, value: unknown, context?: { source?: string }) =>
  context?.source && Number.isInteger(value) && !Number.isSafeInteger(value)
    ? JSON.rawJSON(context.source)
    : value;

/**
 * Parses `text` as JSON without rounding large integers. An integer outside the safe range (2^53)
 * becomes a `JSON.rawJSON` value, which `JSON.stringify` serializes with all its digits.
 */
export const parseJson = (text: string) =>
  JSON.parse(text, LONG_INTEGER_PATTERN.test(text) ? reviveLongInteger : undefined);

export const isLongInteger = (value: unknown) => JSON.isRawJSON?.(value) ?? false;
