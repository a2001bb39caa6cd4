// Assertions that also work in a page.

const shown = (value) => JSON.stringify(value, (_, part) => (typeof part === "bigint" ? Number(part) : part));

export function equal(actual, expected, what = "") {
  if (shown(actual) !== shown(expected)) throw new Error(`${what}: ${shown(actual)} is not ${shown(expected)}`);
}

export function differ(actual, other, what = "") {
  if (shown(actual) === shown(other)) throw new Error(`${what}: both are ${shown(actual)}`);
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
