// The operations' handlers, by the file that has them. table.cc says what holds when one is called.
#pragma once

#include "nfs/v4/compound.h"

namespace nfs::v4 {

// sequence.cc
Handled handle_sequence(Compound& compound);
// After the last operation. The results begin at `results_position`.
void end_sequence(Compound& compound, size_t results_position);

// client_ids.cc
Status handle_exchange_id(Compound& compound);
Status handle_destroy_client(Compound& compound);
Status handle_reclaim_complete(Compound& compound);

// sessions.cc
Status handle_create_session(Compound& compound);
Status handle_destroy_session(Compound& compound);
Status handle_bind_connection(Compound& compound);
Status handle_control_backchannel(Compound& compound);

// navigation.cc
Handled handle_put_handle(Compound& compound);
Handled handle_put_root(Compound& compound);
Status handle_get_handle(Compound& compound);
Handled handle_save_handle(Compound& compound);
Handled handle_restore_handle(Compound& compound);
Handled handle_look_up(Compound& compound);
Handled handle_look_up_parent(Compound& compound);
Handled handle_security_of_name(Compound& compound);
Handled handle_security(Compound& compound);

// inspection.cc
Handled handle_access(Compound& compound);
Handled handle_get_attributes(Compound& compound);
Handled handle_verify_same(Compound& compound);
Handled handle_verify_different(Compound& compound);

// setting.cc
Handled handle_set_attributes(Compound& compound);

// listing.cc
Handled handle_list(Compound& compound);

// names.cc
Handled handle_create(Compound& compound);
Handled handle_link(Compound& compound);
Handled handle_remove(Compound& compound);
Handled handle_rename(Compound& compound);

// open.cc
Handled handle_open(Compound& compound);

// stateids.cc
Status handle_close(Compound& compound);
Status handle_downgrade(Compound& compound);
Status handle_return_delegation(Compound& compound);
Status handle_test_stateids(Compound& compound);
Handled handle_free_stateid(Compound& compound);

// locks.cc
Handled handle_lock(Compound& compound);
Handled handle_test_lock(Compound& compound);
Handled handle_unlock(Compound& compound);

// data.cc
Handled handle_read(Compound& compound);
Handled handle_write(Compound& compound);
Handled handle_commit(Compound& compound);
Handled handle_read_link(Compound& compound);

// extents.cc
Handled handle_allocate(Compound& compound);
Handled handle_deallocate(Compound& compound);
Handled handle_seek(Compound& compound);
Handled handle_copy(Compound& compound);
Handled handle_clone(Compound& compound);

// xattrs.cc
Handled handle_get_xattr(Compound& compound);
Handled handle_set_xattr(Compound& compound);
Handled handle_list_xattrs(Compound& compound);
Handled handle_remove_xattr(Compound& compound);

}  // namespace nfs::v4
