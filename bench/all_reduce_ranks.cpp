// One rank of the benchmark of collectives, which mpirun starts with a folder for Gloo to meet in.
// The same processes run every contender. Rank 0 prints each round as "WORK|CONTENDER|
// MICROSECONDS...".

#include <fmt/format.h>
#include <gloo/allreduce.h>
#include <gloo/barrier.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>
#include <mpi.h>
#include <sched.h>

#include <algorithm>
#include <baton/group.hpp>
#include <chrono>
#include <functional>
#include <span>

namespace {

using baton::SharedTensor;
using Clock = std::chrono::steady_clock;

constexpr int kRanks = 2;

struct Contender {
  std::string name;
  /// Its own, because a rank that spins in another's would keep Gloo's thread from a core.
  std::function<void()> barrier;
  std::function<void()> operation;
  SharedTensor input;
  SharedTensor output;
};

struct Work {
  std::string name;
  int count;  ///< Of operations in a round.
  /// The values of the two halves of the output, where each rank's input is its number plus one.
  std::array<float, 2> expected;
  std::vector<Contender> contenders;
};

std::span<float> values_of(const SharedTensor& tensor) { return tensor.span<float>().unwrap(); }

SharedTensor on_heap(int length) {
  return baton::TensorMut::on_heap<float>({length}).unwrap().share();
}

/// The slowest rank's time for each operation on freshly written values. The last is checked.
std::vector<double> time_round(const Work& work, const Contender& contender, int rank) {
  const auto output = values_of(contender.output);
  std::ranges::fill(output, 0.0F);
  std::vector<double> times;
  for (int index = 0; index < work.count; ++index) {
    std::ranges::fill(values_of(contender.input), static_cast<float>(rank + 1));
    contender.barrier();
    const auto start = Clock::now();
    contender.operation();
    times.push_back(std::chrono::duration<double, std::micro>(Clock::now() - start).count());
  }
  const std::size_t half = output.size() / 2;
  if (std::ranges::count(output.first(half), work.expected[0]) +
          std::ranges::count(output.subspan(half), work.expected[1]) !=
      std::ssize(output)) {
    throw std::runtime_error(work.name + ": " + contender.name + " has a wrong result");
  }
  MPI_Allreduce(MPI_IN_PLACE, times.data(), work.count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return times;
}

void run(const Work& work, int rank) {
  constexpr int kRounds = 5;
  for (int round = -1; round < kRounds; ++round) {
    for (const Contender& contender : work.contenders) {
      const auto times = time_round(work, contender, rank);
      if (round < 0 || rank != 0) continue;
      fmt::print("{}|{}|{}\n", work.name, contender.name, fmt::join(times, " "));
    }
  }
}

/// As PyTorch calls it.
void sum_with_gloo(const std::shared_ptr<gloo::Context>& context, std::span<float> values) {
  gloo::AllreduceOptions options(context);
  options.setOutput(values.data(), values.size());
  options.setReduceFunction([](void* sum, const void* left, const void* right, std::size_t count) {
    gloo::sum<float>(sum, left, right, count);
  });
  gloo::allreduce(options);
}

/// One for each of Open MPI's ways to all-reduce, which it reads when a communicator is made.
std::vector<std::pair<std::string, MPI_Comm>> communicators() {
  int provided = 0;
  int variable = 0;
  int length = 0;
  MPI_T_cvar_handle handle = nullptr;
  const auto check = [](int code) {
    if (code != MPI_SUCCESS) throw std::runtime_error("cannot choose Open MPI's algorithm");
  };
  check(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
  check(MPI_T_cvar_get_index("coll_tuned_allreduce_algorithm", &variable));
  check(MPI_T_cvar_handle_alloc(variable, nullptr, &handle, &length));
  std::vector<std::pair<std::string, MPI_Comm>> all;
  for (int algorithm = 0;
       const char* name : {"its own choice", "linear", "reduce and broadcast", "recursive doubling",
                           "ring", "segmented ring", "Rabenseifner"}) {
    check(MPI_T_cvar_write(handle, &algorithm));
    MPI_Comm_dup(MPI_COMM_WORLD, &all.emplace_back(name, MPI_COMM_NULL).second);
    ++algorithm;
  }
  MPI_T_cvar_handle_free(&handle);
  MPI_T_finalize();
  return all;
}

/// Gives the calling thread a core of its own, as mpirun would, and leaves the others free.
void bind_to_core(int rank) {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
  cpu_set_t own = allowed;
  for (int core = 0, seen = 0; core < CPU_SETSIZE; ++core) {
    if (CPU_ISSET(core, &allowed) && seen++ != rank % CPU_COUNT(&allowed)) CPU_CLR(core, &own);
  }
  ::sched_setaffinity(0, sizeof own, &own);
}

class Rank {
 public:
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank() = default;
  explicit Rank(const std::string& folder) {
    gloo::rendezvous::FileStore store(folder);
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    gloo_->connectFullMesh(store, device);
    bind_to_core(group_.rank());
  }

  void all_reduce(const std::string& size, int bytes, int count) const {
    const int length = bytes / static_cast<int>(sizeof(float));
    const auto pooled = node_.tensor<float>({length}).unwrap().share();
    const auto plain = on_heap(length);
    Work work{"All-reduce of " + size + " on the heap", count, {3, 3}};
    work.contenders = {
        {"Baton", meet_in_baton_, [&] { group_.all_reduce(plain).unwrap(); }, plain, plain},
        {"Baton, in the pool", meet_in_baton_, [&] { group_.all_reduce(pooled).unwrap(); }, pooled,
         pooled}};
    for (const auto& [algorithm, communicator] : communicators_) {
      const auto sum = [&, in = communicator] {
        MPI_Allreduce(MPI_IN_PLACE, plain.data(), length, MPI_FLOAT, MPI_SUM, in);
      };
      work.contenders.push_back({"Open MPI, " + algorithm, meet_in_mpi, sum, plain, plain});
    }
    const auto meet_in_gloo = [&] {
      gloo::BarrierOptions options(gloo_);
      gloo::barrier(options);
    };
    if (bytes >= 1 << 20) {
      work.contenders.push_back(
          {"Gloo", meet_in_gloo, [&] { sum_with_gloo(gloo_, values_of(plain)); }, plain, plain});
    }
    run(work, group_.rank());
  }

  /// Each with a whole of 1 MiB on the heap.
  void other_operations() const {
    constexpr int kPart = (1 << 20) / sizeof(float) / kRanks;
    const auto whole = on_heap(kRanks * kPart);
    const auto other = on_heap(kRanks * kPart);
    const auto part = on_heap(kPart);
    const auto compare = [&](const char* name, std::array<float, 2> expected,
                             const SharedTensor& input, const SharedTensor& output, auto in_baton,
                             auto in_mpi) {
      const Contender baton{"Baton", meet_in_baton_, [&] { in_baton().unwrap(); }, input, output};
      const Contender mpi{"Open MPI, its own choice", meet_in_mpi, in_mpi, input, output};
      run({name, 30, expected, {baton, mpi}}, group_.rank());
    };
    compare(
        "Broadcast of 1 MiB on the heap", {1, 1}, whole, whole,
        [&] { return group_.broadcast(whole, 0); },
        [&] { MPI_Bcast(whole.data(), kRanks * kPart, MPI_FLOAT, 0, MPI_COMM_WORLD); });
    compare(
        "All-gather of 1 MiB on the heap", {1, 2}, part, whole,
        [&] { return group_.all_gather(part, whole); },
        [&] {
          MPI_Allgather(part.data(), kPart, MPI_FLOAT, whole.data(), kPart, MPI_FLOAT,
                        MPI_COMM_WORLD);
        });
    compare(
        "Reduce-scatter of 1 MiB on the heap", {3, 3}, whole, part,
        [&] { return group_.reduce_scatter(whole, part); },
        [&] {
          const std::array counts = {kPart, kPart};
          MPI_Reduce_scatter(whole.data(), part.data(), counts.data(), MPI_FLOAT, MPI_SUM,
                             MPI_COMM_WORLD);
        });
    compare(
        "All-to-all of 1 MiB on the heap", {1, 2}, whole, other,
        [&] { return group_.all_to_all(whole, other); },
        [&] {
          MPI_Alltoall(whole.data(), kPart, MPI_FLOAT, other.data(), kPart, MPI_FLOAT,
                       MPI_COMM_WORLD);
        });
    compare("Barrier", {}, {}, {}, [&] { return group_.barrier(); }, meet_in_mpi);
  }

 private:
  static void meet_in_mpi() { MPI_Barrier(MPI_COMM_WORLD); }

  std::vector<std::pair<std::string, MPI_Comm>> communicators_ = communicators();
  baton::Node node_ = baton::Node::start().unwrap();
  baton::Group group_ =
      baton::Group::join(node_, baton::GroupOptions::from_environment().unwrap()).unwrap();
  std::function<void()> meet_in_baton_ = [this] { group_.barrier().unwrap(); };
  std::shared_ptr<gloo::rendezvous::Context> gloo_ =
      std::make_shared<gloo::rendezvous::Context>(group_.rank(), group_.size());
};

void run_rank(const std::string& folder) {
  const Rank rank(folder);
  rank.all_reduce("64 B", 64, 200);
  rank.all_reduce("100 KiB", 100 << 10, 60);
  rank.all_reduce("1 MiB", 1 << 20, 30);
  rank.all_reduce("64 MiB", 64 << 20, 1);
  rank.other_operations();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2)
    throw std::runtime_error("run `./dev bench all_reduce`, which starts this program");
  int provided = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  run_rank(argv[1]);
  MPI_Finalize();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "all_reduce_ranks: {}\n", error.what());
  return 1;
}
