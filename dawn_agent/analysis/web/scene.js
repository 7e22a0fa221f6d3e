// One scene: the bird's-eye view with its time slider, the front image and the findings. drawing.py makes the data.

const LINES = {
  plan: "plan", driven: "simulated", human: "human", reference: "reference", centre: "centre line", mode: "modes",
};
const AREAS = { road: "drivable", route: "route", red: "red light" };

function pathOf(lines, close = "") {
  return lines.map((points) => `M${points.join("L")}${close}`).join("");
}

function line(role, lines) {
  return svg("path", { class: `line ${role}`, d: pathOf(lines) });
}

// For each step, [x, y, degrees], or null while the actor is absent.
function posesOf(actor, steps) {
  let sums = [0, 0, 0], read = 0;
  return Array.from({ length: steps }, (_, step) => {
    if (actor.absent.includes(step)) return null;
    sums = sums.map((sum) => sum + (actor.changes[read++] ?? 0));
    return [sums[0] / 100, sums[1] / 100, (sums[2] * 0.18) / Math.PI];
  });
}

function actorShape({ name, kind, size: [length, width] }) {
  const [x, y] = [length / 2, width / 2];
  const nose = length > 2 ? pathOf([[[x - y, -y], [x, 0], [x - y, y]]]) : "";
  const d = pathOf([[[x, y], [-x, y], [-x, -y], [x, -y]]], "Z") + nose;
  return svg("path", { class: `actor ${kind}`, d }, svg("title", {}, `${kind} ${name}`));
}

// The ego car heads up the page. Returns the picture, its layer for further lines, and a function to show a step.
function birdsEye(view) {
  const [back, right, front, left] = view.bounds, side = front - back;
  const areas = view.areas.map((area) => svg("path", { class: `area ${area.role}`, d: pathOf(area.rings, "Z") }));
  const actors = view.actors.map((actor) => [actor, actorShape(actor), posesOf(actor, view.steps)]);
  const marks = view.findings.filter((finding) => finding.point).map((finding) => [finding, svg("circle",
    { class: "mark", cx: finding.point[0], cy: finding.point[1], r: side / 50 }, svg("title", {}, finding.text))]);
  const overlay = svg("g"), [x, y] = [side / 30 - left, -back - side / 30];
  const picture = svg("svg", { class: "map", role: "img", "aria-label": "Bird's-eye view", viewBox: [-left, -front, side, side] },
    svg("g", { transform: "matrix(0 -1 -1 0 0 0)" },
      areas, (view.modes ?? []).map((mode) => line("mode", [mode])), actors.map(([, shape]) => shape),
      Object.entries(view.paths).map(([role, points]) => line(role, [points])), overlay, marks.map(([, mark]) => mark)),
    line("scale", [[[x, y], [x + 10, y]]]), svg("text", { x, y: y - side / 80, "font-size": side / 45 }, "10 m"));

  function show(step) {
    const involved = view.findings.filter((finding) => finding.step <= step).map((finding) => finding.actor);
    view.areas.forEach((area, index) => area.shown && areas[index].toggleAttribute("hidden", !area.shown.includes(step)));
    for (const [actor, shape, poses] of actors) {
      const pose = poses[step];
      shape.toggleAttribute("hidden", !pose);
      shape.classList.toggle("involved", involved.includes(actor.name));
      if (pose) shape.setAttribute("transform", `translate(${pose[0]} ${pose[1]}) rotate(${pose[2]})`);
    }
    for (const [finding, mark] of marks) mark.classList.toggle("coming", step < finding.step);
  }
  return { picture, overlay, show };
}

function legend(view) {
  const entry = (shape, text) => html("span", {}, svg("svg", { viewBox: "0 0 20 10" }, shape), text);
  const patch = (classes) => svg("rect", { class: classes, x: 1, y: 1, width: 18, height: 8 });
  const kinds = [...new Set(view.actors.map((actor) => actor.kind))].sort();
  return html("div", { class: "legend" },
    Object.entries(LINES).filter(([role]) => view.paths[role] || (role === "mode" && view.modes))
      .map(([role, text]) => entry(line(role, [[[1, 5], [19, 5]]]), text)),
    kinds.map((kind) => entry(patch(`actor ${kind}`), kind.replaceAll("_", " "))),
    Object.entries(AREAS).filter(([role]) => view.areas.some((area) => area.role === role))
      .map(([role, text]) => entry([patch("area lane"), patch(`area ${role}`), patch("area lane")], text)),
    entry(svg("circle", { class: "mark", cx: 10, cy: 5, r: 3.5 }), "violation"));
}

function frontImage({ image, size: [width, height], paths }, images) {
  return svg("svg", { class: "camera", role: "img", "aria-label": "Front camera", viewBox: [0, 0, width, height] },
    svg("image", { href: images[image], width, height, preserveAspectRatio: "none" }),
    Object.entries(paths).map(([role, lines]) => line(role, lines)));
}

function sceneView(view, about, meanings, images) {
  const map = birdsEye(view), last = view.steps - 1, clock = html("output");
  const slider = html("input", { type: "range", max: last, "aria-label": "Time", input: () => seek(slider.valueAsNumber) });
  const play = html("button", { click: () => (timer ? seek(slider.valueAsNumber) : start()) });
  let timer = 0;

  function show(step) {
    slider.value = step;
    clock.textContent = `${(step * view.interval).toFixed(1)} s`;
    map.show(step);
  }

  function seek(step) {
    clearInterval(timer);
    [timer, play.textContent] = [0, "Play"];
    show(step);
  }

  function start() {
    let step = slider.valueAsNumber < last ? slider.valueAsNumber : -1;
    play.textContent = "Pause";
    timer = setInterval(() => (++step < last ? show : seek)(step), 1000 * view.interval);
  }

  const findings = view.findings.map((finding) => html("li", {},
    html("button", finding.step === null ? { disabled: "" } : { click: () => seek(finding.step) },
      badge(finding.metric, meanings), " ", html("b", {}, finding.lost), " ", finding.text)));
  seek(view.findings.find((finding) => finding.step !== null)?.step ?? 0);
  return [
    html("div", { class: "scene" },
      html("div", {}, map.picture, html("div", { class: "controls" }, play, slider, clock), legend(view)),
      html("div", {}, view.camera && frontImage(view.camera, images),
        html("p", { class: "caption" }, html("code", {}, view.token), about),
        html("ul", { class: "findings" }, findings), view.notes.map((note) => html("p", { class: "caption" }, note)))),
    view.rounds?.length > 1 ? roundsView(view, map.overlay, images) : "",
  ];
}
