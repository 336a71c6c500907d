import os
import shutil

import pytest


