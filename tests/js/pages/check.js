// Assertions that also work in a page.

/** JSON, in which NaN, the infinities, undefined and null all differ. A bigint equals its number. */
const shown = (value) =>
  JSON.stringify(value, (_, part) => {
    if (typeof part === "bigint") return Number.isSafeInteger(Number(part)) ? Number(part) : `<${part}>`;
    return part === undefined || (typeof part === "number" && !Number.isFinite(part)) ? `<${part}>` : part;
  });

export function equal(actual, expected, what = "") {
  if (shown(actual) !== shown(expected)) throw new Error(`${what}: ${shown(actual)} is not ${shown(expected)}`);
}

export function differ(actual, other, what = "") {
  if (shown(actual) === shown(other)) throw new Error(`${what}: both are ${shown(actual)}`);
}

export function atMost(actual, bound, what = "") {
  if (!(actual <= bound)) throw new Error(`${what}: ${actual} is more than ${bound}`);
}

/** The code of what `work` throws, or else its name. */
export async function failure(work) {
  try {
    await work();
  } catch (error) {
    return error.name === "LogitwiseError" ? error.code : error.name;
  }
  return "no error";
}
