// The C interface has a type named rdmapool, and C++ cannot have that beside the namespace. Every
// C++ header includes this one, which takes the name back.
#pragma once

#undef rdmapool
#define RDMAPOOL_IS_A_NAMESPACE
