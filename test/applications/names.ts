const stems = [
  "john",
  "smith",
  "ann",
  "why",
  "x",
  "7",
  "1234",
  "Kim",
  "O",
  "billing",
  "www",
  "root",
];
const separators = ["", "", "", "_", "_", "_", ".", "-"];
const rareCharacters = "@+!$%'\\/ é".split("");
const extensions = [".js", ".json", ".png", ".keys", ".rss", ".txt", ".com", ".HTML", "png"];
const digitsByLetter = { o: "0", i: "1", l: "1", z: "2", e: "3", a: "4", s: "5", t: "7", b: "8" };

/** Returns a generator of names at the boundaries of the rule of `application`, and of repeated names. */
export function createNameGenerator({ nextInt, pick }, application) {
  const { reservedNames = ["admin"], extraStems = [], maxLength } = application;
  const words = [...stems, ...extraStems];
  const previousNames = ["john"];

  const mapCharacters = (name, map) =>
    Array.from(name, (character) => (nextInt(2) ? map(character) : character)).join("");
  const changeCase = (name) => mapCharacters(name, (character) => character.toUpperCase());
  const insertText = (name, text) => {
    const index = nextInt(name.length + 1);
    return name.slice(0, index) + text + name.slice(index);
  };
  const createCompound = () => pick(words) + pick(separators) + pick(words);

  const strategies = [
    () => pick(words),
    createCompound,
    createCompound,
    () => pick(previousNames),
    () => changeCase(pick(previousNames)),
    () => changeCase(pick(previousNames)),
    () => insertText(createCompound(), pick([".", "_", "-", "__", "._"])),
    () => pick("._-".split("")) + pick(words),
    () => pick(words) + pick("._-".split("")),
    () => insertText(createCompound(), pick(rareCharacters)).trim(),
    () => pick(words) + pick(extensions),
    () => createCompound().padEnd(maxLength - 1 + nextInt(3), "q"),
    () => pick(words).padEnd(maxLength + nextInt(2), "7"),
    () => pick(words) + pick(rareCharacters) + pick(words),
    () => changeCase(pick(reservedNames)),
    () => insertText(pick(reservedNames), pick("._-s".split(""))),
    () => pick(reservedNames).replace(/[._-]/, "") + pick(["", ...words]),
    () => mapCharacters(pick(reservedNames), (letter) => digitsByLetter[letter] ?? letter),
  ];
  return function generateName() {
    const name = pick(strategies)();
    if (name.length < maxLength / 2) previousNames.push(name);
    return name;
  };
}
