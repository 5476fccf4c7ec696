// A serialized filter is a header, a checksum, the counters and a checksum, all little-endian.
// Each checksum covers the header and counters before it.

const { imul } = Math;

const magic = 0x46424344; // "DCBF"
/** Covers this layout, the hash and the choice of probes. */
const formatVersion = 1;
const headerFields = [
  "counters",
  "hashes",
  "seed",
  "size",
  "usedCounters",
  "saturatedCounters",
] as const;
const headerBytes = 8 + 8 * headerFields.length;
const checksumBytes = 8;
const chunkBytes = 2 ** 20;

export type Header = Record<(typeof headerFields)[number], number>;
export type Chunks = Iterable<Uint8Array> | AsyncIterable<Uint8Array>;

function toDataView(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** Every step is a bijection of the state, so corruption within one 8-byte word is always detected. */
class Checksum {
  readonly bytes = new Uint8Array(checksumBytes).fill(0x5a);

  /** `chunk.length` must be a multiple of 8. */
  update(chunk: Uint8Array): void {
    const state = toDataView(this.bytes);
    const words = toDataView(chunk);
    let a = state.getInt32(0, true);
    let b = state.getInt32(4, true);
    for (let offset = 0, end = chunk.length; offset < end; offset += 8) {
      const x = imul(a ^ words.getInt32(offset, true), 0x85ebca6b);
      const y = imul(b ^ words.getInt32(offset + 4, true), 0xc2b2ae35);
      a = (y << 13) | (y >>> 19);
      b = (((x << 17) | (x >>> 15)) + y) | 0;
    }
    state.setInt32(0, a, true);
    state.setInt32(4, b, true);
  }
}

function* splitIntoChunks(bytes: Uint8Array): Generator<Uint8Array> {
  for (let offset = 0, end = bytes.length; offset < end; offset += chunkBytes) {
    yield bytes.subarray(offset, offset + chunkBytes);
  }
}

export function* serializeFilter(header: Header, counters: Uint8Array): Generator<Uint8Array> {
  const headerBuffer = new Uint8Array(headerBytes);
  const view = toDataView(headerBuffer);
  view.setUint32(0, magic, true);
  view.setUint32(4, formatVersion, true);
  headerFields.forEach((field, i) => view.setFloat64(8 + 8 * i, header[field], true));

  const checksum = new Checksum();
  for (const section of [headerBuffer, counters]) {
    for (const chunk of splitIntoChunks(section)) {
      checksum.update(chunk);
      yield chunk;
    }
    yield checksum.bytes.slice();
  }
}

/** Reads the output of `serializeFilter`, with any chunk boundaries. */
export class FilterDeserializer {
  readonly #chunks: AsyncGenerator<Uint8Array>;
  readonly #checksum = new Checksum();
  #bufferedBytes: Uint8Array = new Uint8Array(0);

  constructor(chunks: Chunks) {
    this.#chunks = (async function* () {
      yield* chunks;
    })();
  }

  /** The header has its own checksum, so that a corrupt size is never allocated. */
  async readHeader(): Promise<Header> {
    const headerBuffer = await this.#readExactly(new Uint8Array(headerBytes));
    const view = toDataView(headerBuffer);
    if (view.getUint32(0, true) !== magic)
      throw new Error("Input is not a serialized filter: wrong magic number.");
    const version = view.getUint32(4, true);
    if (version !== formatVersion) {
      throw new Error(`Serialized filter has version ${version}, expected ${formatVersion}.`);
    }
    this.#checksum.update(headerBuffer);
    await this.#verifyChecksum();
    const entries = headerFields.map((field, i) => [field, view.getFloat64(8 + 8 * i, true)]);
    return Object.fromEntries(entries) as Header;
  }

  async readCounters(target: Uint8Array): Promise<void> {
    for (const chunk of splitIntoChunks(target))
      this.#checksum.update(await this.#readExactly(chunk));
    await this.#verifyChecksum();
    if (await this.#hasMoreBytes()) throw new Error("Serialized filter has trailing bytes.");
  }

  /** Closes the source, which may be a file. */
  async close(): Promise<void> {
    await this.#chunks.return(undefined);
  }

  async #verifyChecksum(): Promise<void> {
    const storedChecksum = await this.#readExactly(new Uint8Array(checksumBytes));
    if (storedChecksum.some((byte, i) => byte !== this.#checksum.bytes[i])) {
      throw new Error("Serialized filter is corrupt: checksum mismatch.");
    }
  }

  async #readExactly(target: Uint8Array): Promise<Uint8Array> {
    for (let offset = 0; offset < target.length;) {
      if (!(await this.#hasMoreBytes())) {
        throw new Error(
          `Serialized filter is truncated: expected ${target.length} more bytes, read ${offset}.`,
        );
      }
      const part = this.#bufferedBytes.subarray(0, target.length - offset);
      target.set(part, offset);
      this.#bufferedBytes = this.#bufferedBytes.subarray(part.length);
      offset += part.length;
    }
    return target;
  }

  async #hasMoreBytes(): Promise<boolean> {
    while (this.#bufferedBytes.length === 0) {
      const next = await this.#chunks.next();
      if (next.done) return false;
      this.#bufferedBytes = next.value;
    }
    return true;
  }
}
