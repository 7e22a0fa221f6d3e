// Puts the page together: a tab for each protocol, each with its drawn scenes and its table.

const data = JSON.parse(document.getElementById("data").textContent);

function shellQuoted(word) {
  return /^[\w=.-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

function fillSection(section, protocol) {
  const { columns, views } = protocol, meanings = Object.entries(protocol.meanings);
  const [tokens, headline] = columns, gallery = section.querySelector(".gallery"), stage = html("div");
  const rows = views.map((view) => tokens.values.indexOf(tokens.levels.indexOf(view.token)));
  const buttons = views.map((view, index) => html("button", { title: view.token, click: () => open(index) },
    view.findings.length ? badge(view.findings[0].metric, meanings) : null, ` ${cell(headline, rows[index])}`));

  function open(index) {
    const about = columns.filter((column) => [headline.name, "stage", "log", "city", "command", "speed"].includes(column.name))
      .map((column) => ` · ${column.name} ${cell(column, rows[index])}${column.name === "speed" ? " m/s" : ""}`);
    press(buttons, index);
    stage.replaceChildren(...sceneView(views[index], about, meanings, data.images));
  }

  if (views.length) {
    const title = rows.every((row, index) => row === index) ? "Worst scenes" : "Chosen and worst scenes";
    gallery.append(html("div", { class: "row" }, html("h2", {}, title), buttons), stage);
    gallery.hidden = false;
    open(0);
  }
  const drawn = new Map(views.map((view, index) => [view.token, index]));
  const reveal = (token) => {
    open(drawn.get(token));
    gallery.scrollIntoView();
  };
  const table = section.querySelector(".scenes");
  table.append(...sceneTable(columns, drawn, reveal, (token) => `${data.command} ${shellQuoted(`token=${token}`)}`));
  table.hidden = false;
}

const tabs = [...document.querySelectorAll(".tab")], sections = [...document.querySelectorAll("section")];

function showTab(chosen) {
  press(tabs, chosen);
  sections.forEach((section, index) => (section.hidden = index !== chosen));
}

sections.forEach((section, index) => fillSection(section, data.protocols[index]));
tabs.forEach((tab, index) => tab.addEventListener("click", () => showTab(index)));
showTab(0);
