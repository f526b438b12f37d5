// The records that the service has not taken yet, oldest first.
//
// While the service keeps up, they are only in memory. Once it falls behind they are also written to a file that only
// the gateway's user can read, so that the gateway's next process can send them. The file is removed when all are
// taken. Until then it may still hold some that were, and the service skips those by their `boot` and `seq`.

import { readFileSync } from "node:fs";
import { appendFile, rename, rm, writeFile } from "node:fs/promises";

const LIMIT = { records: 10_000, bytes: 16 << 20 };
const FILE_BYTES = 2 * LIMIT.bytes;
const PRIVATE = { mode: 0o600 };

export class Backlog {
  /** Each is `{ boot, seq, json, bytes, expendable, settle }`. */
  entries = [];
  #bytes = 0;
  #file;
  #log;
  #isOnDisk = false;
  #fileBytes; // undefined when the file must be written whole
  #unwritten = [];
  #writing = Promise.resolve();
  #isWriteQueued = false;
  #fault = "";

  /** Name the file, and put what an earlier process left in it ahead of our own records. */
  open(file, log) {
    if (this.#file) return;
    [this.#file, this.#log] = [file, log];
    const inherited = this.#read();
    const own = this.entries;
    [this.entries, this.#bytes] = [[], 0];
    for (const entry of [...inherited, ...own]) this.add(entry);
    if (inherited.length) this.save();
  }

  /** When it is full, the oldest `expendable` entry is dropped, or else the oldest of all. */
  add(entry) {
    entry.bytes = Buffer.byteLength(entry.json);
    this.entries.push(entry);
    this.#bytes += entry.bytes;
    while (this.entries.length > LIMIT.records || this.#bytes > LIMIT.bytes) {
      const index = Math.max(0, this.entries.findIndex((older) => older.expendable));
      this.#bytes -= this.entries.splice(index, 1)[0].bytes;
    }
    if (!this.#isOnDisk) return;
    this.#unwritten.push(entry);
    this.#queueWrite();
  }

  remove(taken) {
    const gone = new Set(taken);
    this.entries = this.entries.filter((entry) => !gone.has(entry));
    this.#bytes = this.entries.reduce((sum, entry) => sum + entry.bytes, 0);
    if (this.entries.length || !this.#isOnDisk) return;
    [this.#isOnDisk, this.#fileBytes] = [false, undefined];
    this.#queueWrite();
  }

  /** Keep the entries on disk from now until there are none. Resolves when the file is up to date. */
  save() {
    if (this.#file && this.entries.length && !this.#isOnDisk) {
      this.#isOnDisk = true;
      this.#queueWrite();
    }
    return this.#writing;
  }

  #queueWrite() {
    if (this.#isWriteQueued) return;
    this.#isWriteQueued = true;
    this.#writing = this.#writing.then(() => this.#write()).catch((error) => {
      this.#fileBytes = undefined;
      this.#warn(error);
    });
  }

  async #write() {
    this.#isWriteQueued = false;
    const added = this.#unwritten.splice(0).map(toLine).join("");
    if (!this.#isOnDisk) return rm(this.#file, { force: true });
    if (this.#fileBytes !== undefined) this.#fileBytes += Buffer.byteLength(added);
    if (this.#fileBytes <= FILE_BYTES) return appendFile(this.#file, added, PRIVATE);
    const whole = this.entries.map(toLine).join("");
    this.#fileBytes = Buffer.byteLength(whole);
    await writeFile(`${this.#file}.new`, whole, PRIVATE);
    await rename(`${this.#file}.new`, this.#file);
  }

  #read() {
    try {
      return readFileSync(this.#file, "utf8").split("\n").flatMap(fromLine);
    } catch (error) {
      if (error.code !== "ENOENT") this.#warn(error);
      return [];
    }
  }

  #warn(error) {
    if (this.#fault !== error.code) this.#log.warn(`openclaw-web keeps its backlog in memory only: ${error.message}`);
    this.#fault = error.code;
  }
}

const toLine = ({ boot, expendable, json }) => `{"boot":"${boot}","expendable":${expendable},"record":${json}}\n`;

/** A crash can leave half a line, which is skipped. */
function fromLine(line) {
  try {
    const { boot, expendable, record } = JSON.parse(line);
    const entry = { boot, seq: record.seq, json: JSON.stringify(record), expendable: Boolean(expendable) };
    return /^[\w-]{1,100}$/.test(boot ?? "") ? [entry] : [];
  } catch {
    return [];
  }
}
