// The table of all scenes. It shows a page at a time, so that 100,000 rows sort and filter at once.

const PAGE = 25;
const MOST_CHOICES = 200;

function cell(column, row) {
  const value = column.values[row];
  return column.levels ? column.levels[value] : value === null ? "" : String(value);
}

// A word such as "speed>8" compares a column of numbers. Any other word must occur in one of the row's texts.
function wordTest(word, columns) {
  const [, name, sign, number] = word.match(/^(.+?)(<=|>=|<|>|=)(-?[\d.]+)$/) ?? [];
  const compared = columns.find((column) => !column.levels && column.name.toLowerCase().replaceAll(" ", "_") === name);
  if (compared) {
    const signs = { "<": [-1], "<=": [-1, 0], "=": [0], ">=": [0, 1], ">": [1] }[sign];
    return (row) => compared.values[row] !== null && signs.includes(Math.sign(compared.values[row] - Number(number)));
  }
  const texts = columns.filter((column) => column.levels);
  const hits = texts.map((column) => column.levels.map((level) => level.toLowerCase().includes(word)));
  return (row) => texts.some((column, index) => hits[index][column.values[row]]);
}

// `open(token)` shows a drawn scene, and `command(token)` says how to draw another.
function sceneTable(columns, drawn, open, command) {
  const [tokens] = columns;
  let rows = [], start = 0, sorted = null, direction = 1;
  const body = html("tbody"), count = html("span", { class: "count" }), hint = html("p", { class: "hint" });
  const search = html("input", {
    type: "search", size: 34, "aria-label": "Filter", placeholder: "token, log or words; speed>8", input: select,
  });
  const filters = columns
    .filter((column) => column.levels?.length > 1 && column.levels.length <= MOST_CHOICES)
    .filter((column) => column !== tokens && column.name !== "evidence")
    .map((column) => [column, html("select", { "aria-label": column.name, change: select },
      html("option", {}, `${column.name}: all`), column.levels.map((level) => html("option", {}, level || "–")))]);
  const heads = columns.map((column) => html("th", {}, html("button", { click: () => sortBy(column) }, column.name)));
  const previous = html("button", { click: () => show(start - PAGE) }, "Previous");
  const next = html("button", { click: () => show(start + PAGE) }, "Next");

  function sortBy(column) {
    [sorted, direction] = [column, column === sorted ? -direction : 1];
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[columns.indexOf(column)].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    select();
  }

  function select() {
    const words = search.value.toLowerCase().replace(/\s*([<>=]+)\s*(?=-?[\d.])/g, "$1").split(/\s+/).filter(Boolean);
    const tests = words.map((word) => wordTest(word, columns));
    for (const [column, { selectedIndex }] of filters) {
      if (selectedIndex) tests.push((row) => column.values[row] === selectedIndex - 1);
    }
    rows = [...tokens.values.keys()].filter((row) => tests.every((test) => test(row)));
    const values = sorted?.values;
    if (values) rows.sort((a, b) => (values[a] === null) - (values[b] === null) || direction * (values[a] - values[b]));
    show(0);
  }

  function choose(token) {
    hint.replaceChildren(...(drawn.has(token) ? [] : ["To draw this scene: ", html("code", {}, command(token))]));
    if (drawn.has(token)) open(token);
    else hint.scrollIntoView({ block: "nearest" });
  }

  function show(first) {
    start = first;
    const page = rows.slice(start, start + PAGE);
    body.replaceChildren(...page.map((row) => {
      const token = cell(tokens, row);
      const keydown = (event) => event.key === "Enter" && choose(token);
      return html("tr", { class: drawn.has(token) ? "drawn" : "", tabindex: 0, click: () => choose(token), keydown },
        columns.map((column) => html("td", {}, cell(column, row))));
    }));
    count.textContent = `${page.length ? `${start + 1} to ${start + page.length}` : "0"} of ${rows.length}`;
    [previous.disabled, next.disabled] = [start === 0, start + PAGE >= rows.length];
  }

  select();
  return [
    html("h2", {}, "All scored scenes"),
    html("div", { class: "row" }, search, filters.map(([, menu]) => menu), previous, next, count),
    html("div", { class: "scroll" }, html("table", {}, html("thead", {}, html("tr", {}, heads)), body)),
    hint,
  ];
}
