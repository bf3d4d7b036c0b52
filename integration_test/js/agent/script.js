import { CLASS_KEY } from "../extension.js";

/**
 * A script in terms that no SDK owns.
 *
 * @typedef {object} Plan
 * @property {"completed" | "failed" | "input-required" | "hang" | "throw" | "invalid"} outcome
 * @property {string} [artifact] its text
 * @property {boolean} [held] until the test releases the message
 * @property {string} [progress] of the working status
 * @property {{artifactId: string, text: string, append: boolean}[]} [chunks] artifact events
 * @property {string} [text] of the error, or of the final status message; empty for no message
 * @property {Record<string, string>} [metadata] of the final status message
 */

const OK = { outcome: "completed", artifact: "done" };

const CHUNKS = [
  { artifactId: "report", text: "one", append: false },
  { artifactId: "summary", text: "draft", append: false },
  { artifactId: "report", text: "two", append: true },
  { artifactId: "summary", text: "final", append: false },
];

/**
 * @param {string} script
 * @param {number} run which execution of the message this is, counting from 1
 * @returns {Plan}
 */
export function parseScript(script, run) {
  const [verb] = script.split(" ", 1);
  const argument = script.slice(verb.length + 1);
  switch (verb) {
    case "fail":
      return { outcome: "failed", text: argument };
    case "marked":
      return { outcome: "failed", text: "marked by the agent", metadata: { [CLASS_KEY]: argument } };
    case "output-fail":
      return { outcome: "failed", artifact: "done", text: argument };
    case "chunks":
      return { outcome: "completed", progress: "writing", chunks: CHUNKS };
    case "hang":
      return { outcome: "hang", artifact: "done" };
    case "stuck":
      return { outcome: "hang" };
    case "answer":
      return { outcome: "completed", artifact: argument };
    case "caught":
      return { outcome: "completed", artifact: "Error code: 429 - {'error': {'message': 'Rate limit reached'}}" };
    case "ask":
      return { outcome: "input-required" };
    case "throw":
      return { outcome: "throw", text: argument };
    case "invalid":
      return { outcome: "invalid" };
    case "held":
      return { ...parseScript(argument, run), held: true };
    case "once": {
      const [first, ...later] = argument.split(" then ");
      return parseScript(run === 1 ? first : later.join(" then "), run);
    }
    default:
      return OK;
  }
}
