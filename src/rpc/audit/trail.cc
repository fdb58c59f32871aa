#include "rpc/audit/trail.h"

#include "rpc/audit/queue.h"

namespace rpc::audit {

Queue& queue() {
  static Queue& only = *new Queue;
  return only;
}

void record(Event event) {
  if (event.result != kSucceeded) return record_repeating(std::move(event));
  if (is_on()) queue().add(std::move(event));
}

void record_repeating(Event event) {
  if (is_on()) queue().add_repeating(std::move(event));
}

void record_refusal(const io::Address& client, std::string_view operation,
                    std::string_view reason) {
  if (!is_on()) return;
  record({.client = client,
          .operation = operation,
          .details = {{"reason", std::string(reason)}},
          .result = "EACCES"});
}

}  // namespace rpc::audit
