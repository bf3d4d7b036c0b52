import { setTimeout } from "node:timers/promises";
import { parseScript } from "./script.js";

/** Keeps a task running for a while after its stream is cut. */
const CHUNK_PAUSE_MS = 10;

/**
 * How an SDK spells things. Each `task` is the SDK's RequestContext.
 *
 * @typedef {object} Vocabulary
 * @property {(message: object) => string} textOf
 * @property {(task: object) => object} submitted
 * @property {(task: object, state: string, text?: string, metadata?: object) => object} status
 * @property {(task: object, text: string, artifactId?: string, append?: boolean) => object} artifact
 * @property {(text: string) => Error} invalidParams
 */

/** An AgentExecutor that follows the script in each message. */
export class ScriptedExecutor {
  #say;
  #runs;
  /** For each hanging task, by id, the function that lets it go on. */
  #releases = new Map();

  /**
   * @param {Vocabulary} vocabulary
   * @param {import("./runs.js").RunCounter} runs
   */
  constructor(vocabulary, runs) {
    this.#say = vocabulary;
    this.#runs = runs;
  }

  async execute(task, bus) {
    const say = this.#say;
    const plan = parseScript(say.textOf(task.userMessage), this.#runs.add(task.userMessage.messageId));
    if (plan.outcome === "throw") {
      throw new Error(plan.text);
    }
    if (plan.outcome === "invalid") {
      throw say.invalidParams("invalid params");
    }

    bus.publish(say.submitted(task));
    bus.publish(say.status(task, "working", plan.progress));
    if (plan.held) {
      await this.#runs.gate(task.userMessage.messageId).released;
    }
    if (plan.artifact) {
      bus.publish(say.artifact(task, plan.artifact));
    }
    for (const { artifactId, text, append } of plan.chunks ?? []) {
      await setTimeout(CHUNK_PAUSE_MS);
      bus.publish(say.artifact(task, text, artifactId, append));
    }
    if (plan.outcome === "hang") {
      await new Promise((release) => this.#releases.set(task.taskId, release));
      bus.publish(say.status(task, "canceled"));
    } else {
      bus.publish(say.status(task, plan.outcome, plan.text, plan.metadata));
    }
    bus.finished();
  }

  async cancelTask(taskId) {
    this.#releases.get(taskId)?.();
    this.#releases.delete(taskId);
  }
}
