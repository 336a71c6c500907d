// A box for a plugin's name, with the models that the operator has registered.

import { getJson } from "../api.js";
import { fill, folded, h, hint, prose, reporting, smallButton } from "../dom.js";
import { box } from "./inputs.js";

export function pluginBox(slot, options) {
  const input = box(slot, options);
  const list = h("div");
  const offer = ({ name, description, params, problem }) => {
    const known = Object.keys(params?.properties ?? {}).map((each) => `\`${each}\``);
    const about = [problem ?? description, known.length && `Params: ${known.join(", ")}.`];
    const pick = smallButton(name, () => slot.set((input.value = name)));
    return hint(pick, " ", prose(about.filter(Boolean).join(" ")));
  };
  const show = async () => {
    const { items } = await getJson("/v1/plugins");
    fill(list, items.length ? items.map(offer) : hint("This server has none."));
  };
  const ontoggle = ({ target }) => target.open && reporting(list, show);
  return h("div", {}, input, folded("Registered models", list, ontoggle));
}
