// DAWN's plan round by round. Round r imagines the future of the plan before it, and then refines that plan.

function signed(seconds) {
  return `${seconds < 0 ? "−" : "+"}${Math.abs(seconds).toFixed(1)} s`;
}

function roundsView({ rounds, imagined }, overlay, images) {
  const buttons = rounds.map((_, round) =>
    html("button", { click: () => choose(round) }, round ? `Round ${round}` : "Proposal"));

  function choose(round) {
    press(buttons, round);
    overlay.replaceChildren(...(round < rounds.length - 1 ? [line("round", [rounds[round]])] : []));
  }

  function change(round) {
    if (!round) return null;
    const before = rounds[round - 1];
    const moves = rounds[round].map(([x, y], pose) => Math.hypot(x - before[pose][0], y - before[pose][1]));
    return html("small", {}, `moves up to ${Math.max(...moves).toFixed(2)} m`);
  }

  choose(rounds.length - 1);
  const title = html("h2", {}, "Round by round ", html("small", {}, "Choose a round to see its plan on the map, in purple."));
  if (!imagined) {
    return html("div", { class: "rounds" }, title, html("div", { class: "row" }, buttons.map((b, r) => [b, change(r)])));
  }
  const { frames, nearest, distances, interval } = imagined;
  const picture = (frame) => frame && html("img", { src: images[frame.image], alt: `The frame at ${signed(frame.time)}` });
  const times = nearest[0].map((_, step) => (step + 1) * interval);
  const rows = buttons.map((button, round) => html("tr", {}, html("th", {}, button, change(round)),
    (nearest[round - 1] ?? []).map((index, step) => html("td", {},
      picture(frames[index]), html("small", {}, `${signed(frames[index].time)} · ${distances[round - 1][step].toFixed(3)}`)))));
  return html("div", { class: "rounds" }, title,
    html("div", { class: "scroll" }, html("table", {},
      html("tr", {}, html("th"), times.map((time) => html("th", {}, signed(time)))),
      html("tr", {}, html("th", {}, "What the log shows"),
        times.map((time) => html("td", {}, picture(frames.find((frame) => frame.time === time))))),
      rows)),
    html("p", { class: "caption" }, "DAWN imagines latents, not images. Each imagined step is shown as the nearest of " +
      `this scene's ${frames.length} real frames, with that frame's time and the mean absolute difference of the latents.`));
}
