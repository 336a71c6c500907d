// The list of datasets.

import { byId } from "../dom.js";
import { filterBy, listDatasets } from "../lists.js";

document.title = "Datasets · Restrap";
filterBy(byId("filters"), listDatasets(byId("datasets"), 50));
