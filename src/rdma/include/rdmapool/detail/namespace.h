// The C interface has a type named rdmapool, and C++ cannot have that beside the namespace.
#pragma once

#ifdef RDMAPOOL_IS_A_TYPE
#error "include <rdmapool/rdmapool.h> after the C++ headers, and call the C type rdmapool_pool"
#endif
#define RDMAPOOL_IS_A_NAMESPACE
