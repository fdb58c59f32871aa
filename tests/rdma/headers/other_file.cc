#include "other_file.h"

rdmapool::Metadata make_label(int number) { return rdmapool::Metadata::of(Label{number}); }

const Label* find_label(const rdmapool::Metadata& metadata) { return metadata.get<Label>(); }
