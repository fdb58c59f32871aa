// Metadata that crosses between two files, which are compiled with different options or headers.
#pragma once

#include <rdmapool/verbs.h>

struct Label {
  int number;
};

rdmapool::Metadata make_label(int number);
const Label* find_label(const rdmapool::Metadata& metadata);
