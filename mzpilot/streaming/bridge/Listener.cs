// Runs on the instrument's threads: copy a scan, dispose of it, queue the copy, return. No Python runs there,
// so neither its lock nor its exit can hold up the instrument.
// It is compiled at start-up, in C# 5 for the compiler that Windows includes. It finds Thermo's members by
// name, because each family and Tune version declares them in other assemblies.
using System;
using System.Collections;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Linq.Expressions;
using System.Reflection;
using System.Text;
using System.Threading;

namespace Mzpilot
{
    public sealed class Packet
    {
        public string Kind;  // scan, lost, opening, closing or state
        public string Names = "", Values = "";  // each entry ends in a line feed
        public string Text = "";  // why scans were lost, or the state
        public int Count;  // of lost scans
        public double ArrivedS = (DateTime.UtcNow - new DateTime(1970, 1, 1)).TotalSeconds;
        public double[] Mz, NoiseMz;
        public float[] Intensity, Noise;

        internal long Bytes
        {
            get { return 2L * (Names.Length + Values.Length) + (Mz == null ? 0 : 12L * (Mz.Length + NoiseMz.Length)); }
        }
    }

    static class Members
    {
        static readonly ConcurrentDictionary<Tuple<Type, string, int>, MethodInfo> methods =
            new ConcurrentDictionary<Tuple<Type, string, int>, MethodInfo>();
        static readonly ConcurrentDictionary<MethodInfo, Func<object, double>> getters =
            new ConcurrentDictionary<MethodInfo, Func<object, double>>();

        // Interfaces come first, the most derived before its bases: the classes behind them are not public.
        public static IEnumerable<Type> Types(Type type)
        {
            return type.GetInterfaces().OrderByDescending(one => one.GetInterfaces().Length).Concat(new[] { type });
        }

        public static MethodInfo Find(object owner, string name, int arguments)
        {
            if (owner == null) return null;
            return methods.GetOrAdd(
                Tuple.Create(owner.GetType(), name, arguments),
                key => Types(key.Item1).SelectMany(type => type.GetMethods()).FirstOrDefault(
                    method => method.Name == key.Item2 && method.GetParameters().Length == key.Item3));
        }

        // Null where the owner has no such member.
        public static object Call(object owner, string name, params object[] arguments)
        {
            MethodInfo method = Find(owner, name, arguments.Length);
            return method == null ? null : method.Invoke(owner, arguments);
        }

        public static object Get(object owner, string name) { return Call(owner, "get_" + name); }

        public static bool Denies(object owner, string name) { return false.Equals(Get(owner, name)); }

        // Compiled, since it is called for every peak.
        public static Func<object, double> Getter(object sample, string name)
        {
            return getters.GetOrAdd(Find(sample, "get_" + name, 0), method =>
            {
                ParameterExpression peak = Expression.Parameter(typeof(object));
                Expression value = Expression.Call(Expression.Convert(peak, method.DeclaringType), method);
                return Expression.Lambda<Func<object, double>>(value, peak).Compile();
            });
        }
    }

    static class Copy
    {
        public static void Peaks(object peaks, object count, out double[] mz, out float[] intensity)
        {
            mz = new double[count as int? ?? 0];
            intensity = new float[mz.Length];
            Func<object, double> mzOf = null, intensityOf = null;
            int filled = 0;
            foreach (object peak in peaks as IEnumerable ?? new object[0])
            {
                if (mzOf == null)
                {
                    mzOf = Members.Getter(peak, "Mz");
                    intensityOf = Members.Getter(peak, "Intensity");
                }
                if (filled == mz.Length)
                {
                    Array.Resize(ref mz, 2 * filled + 256);
                    Array.Resize(ref intensity, mz.Length);
                }
                mz[filled] = mzOf(peak);
                intensity[filled++] = (float)intensityOf(peak);
            }
            Array.Resize(ref mz, filled);
            Array.Resize(ref intensity, filled);
        }

        public static void Keys(Packet packet, object owner, params string[] sources)
        {
            StringBuilder names = new StringBuilder(2048), values = new StringBuilder(1024);
            foreach (string source in sources)
            {
                foreach (KeyValuePair<string, string> entry in Entries(Members.Get(owner, source)))
                {
                    names.Append((entry.Key ?? "").Replace('\n', ' ')).Append('\n');
                    values.Append((entry.Value ?? "").Replace('\n', ' ')).Append('\n');
                }
            }
            packet.Names = names.ToString();
            packet.Values = values.ToString();
        }

        static IEnumerable<KeyValuePair<string, string>> Entries(object source)
        {
            return source as IEnumerable<KeyValuePair<string, string>> ?? LookedUp(source);
        }

        delegate bool Lookup(string name, out string value);

        static IEnumerable<KeyValuePair<string, string>> LookedUp(object source)
        {
            if (source == null || Members.Denies(source, "Available") || Members.Denies(source, "Valid")) yield break;
            var lookup = (Lookup)Delegate.CreateDelegate(typeof(Lookup), source, Members.Find(source, "TryGetValue", 2));
            object names = Members.Get(source, "ItemNames") ?? Members.Get(source, "Names");
            foreach (string name in names as IEnumerable ?? new string[0])
            {
                string value;
                yield return new KeyValuePair<string, string>(name, lookup(name, out value) ? value : null);
            }
        }
    }

    // Exploris declares some events twice, on a base and a derived interface. Whichever fires first is followed.
    sealed class Subscription
    {
        readonly List<Action> removals = new List<Action>();
        readonly Action<object> handle;
        Relay followed;

        public Subscription(string name, Action<object> handle, params object[] owners)
        {
            this.handle = handle;
            foreach (object owner in owners.Where(one => one != null))
            {
                foreach (Type type in Members.Types(owner.GetType()).Where(one => one.IsInterface))
                {
                    EventInfo declared = type.GetEvent(name);
                    if (declared == null) continue;
                    object source = owner;
                    object[] handler = { Delegate.CreateDelegate(declared.EventHandlerType, new Relay(this), typeof(Relay).GetMethod("Fire")) };
                    declared.GetAddMethod().Invoke(source, handler);
                    removals.Add(() => declared.GetRemoveMethod().Invoke(source, handler));
                }
            }
            if (removals.Count == 0) throw new MissingMemberException("the API has no event " + name);
        }

        public void Cancel() { removals.ForEach(remove => remove()); }

        sealed class Relay
        {
            readonly Subscription owner;

            public Relay(Subscription owner) { this.owner = owner; }

            public void Fire(object sender, EventArgs arguments)
            {
                if ((Interlocked.CompareExchange(ref owner.followed, this, null) ?? this) == this) owner.handle(arguments);
            }
        }
    }

    public sealed class Listener
    {
        const string Disconnected = "Disconnected";
        const int MaxTaken = 128;  // so that a backlog is never copied whole
        readonly Queue<Packet> queue = new Queue<Packet>();
        readonly List<Subscription> subscriptions = new List<Subscription>();
        readonly object container;
        readonly long maxQueuedBytes;
        long queuedBytes;
        Packet newest;
        object instrument, acquisition;
        string state;

        public Listener(object container, long maxQueuedBytes)
        {
            this.container = container;
            this.maxQueuedBytes = maxQueuedBytes;
            Members.Call(container, "StartOnlineAccess");
        }

        // Lets Thermo's assemblies find one another outside the folder of python.exe.
        public static void ResolveFrom(string folder)
        {
            AppDomain.CurrentDomain.AssemblyResolve += (sender, wanted) =>
            {
                string path = Path.Combine(folder, new AssemblyName(wanted.Name).Name + ".dll");
                return File.Exists(path) ? Assembly.LoadFrom(path) : null;
            };
        }

        public string InstrumentName { get { return Members.Get(instrument, "InstrumentName") as string; } }

        // Call it regularly: it subscribes once the instrument is there, and queues each change of state.
        public void Look()
        {
            try
            {
                bool isServed = !Members.Denies(container, "ServiceConnected");
                if (isServed && instrument == null) instrument = Members.Call(container, "Get", 1);
                if (!isServed) Release();
                else if (instrument == null || Members.Denies(instrument, "Connected")) Unsubscribe();
                else if (subscriptions.Count == 0) Subscribe();
                else Report(SystemState());
            }
            catch (Exception)
            {
                Release();
                throw;
            }
        }

        // The oldest packets, after waiting up to this long for anything.
        public Packet[] Take(int timeoutMs)
        {
            lock (queue)
            {
                if (queue.Count == 0) Monitor.Wait(queue, timeoutMs);
                var taken = new Packet[Math.Min(queue.Count, MaxTaken)];
                for (int place = 0; place < taken.Length; place++)
                {
                    taken[place] = queue.Dequeue();
                    queuedBytes -= taken[place].Bytes;
                }
                return taken;
            }
        }

        public void Close()
        {
            Release();
            Members.Call(container, "Dispose");
        }

        void Subscribe()
        {
            object scans = Members.Call(instrument, "GetMsScanContainer", 0);
            acquisition = Members.Get(Members.Get(instrument, "Control"), "Acquisition");
            // In this order no run starts unnoticed, and no scan comes before the state that explains it.
            subscriptions.Add(new Subscription("AcquisitionStreamOpening", OnOpening, acquisition, scans));
            subscriptions.Add(new Subscription(
                "AcquisitionStreamClosing", _ => Add(new Packet { Kind = "closing" }), acquisition, scans));
            Report(SystemState());
            subscriptions.Add(new Subscription("MsScanArrived", OnScan, scans));
        }

        void Unsubscribe()
        {
            Subscription[] active = subscriptions.ToArray();
            subscriptions.Clear();
            Report(Disconnected);
            foreach (Subscription subscription in active) subscription.Cancel();
        }

        void Release()
        {
            object released = instrument;
            instrument = null;
            Unsubscribe();
            if (!(container is IDisposable)) Members.Call(released, "Dispose");  // Exactive
        }

        string SystemState()
        {
            return (Members.Get(Members.Get(acquisition, "State"), "SystemState") ?? "Unknown").ToString();
        }

        void Report(string now)
        {
            if (now != state) Add(new Packet { Kind = "state", Text = state = now });
        }

        void OnOpening(object arguments)
        {
            var packet = new Packet { Kind = "opening" };
            try { Copy.Keys(packet, arguments, "StartingInformation", "SpecificInformation"); }
            catch (Exception) { }  // the run is then named by its time
            Add(packet);
        }

        void OnScan(object arguments)
        {
            var packet = new Packet { Kind = "scan" };
            try
            {
                using (var scan = (IDisposable)Members.Call(arguments, "GetScan"))
                {
                    if (scan == null) throw new InvalidOperationException("the API gave no scan");
                    Copy.Keys(packet, scan, "Header", "Trailer", "CommonInformation", "SpecificInformation");
                    Copy.Peaks(Members.Get(scan, "Centroids"), Members.Get(scan, "CentroidCount"), out packet.Mz, out packet.Intensity);
                    Copy.Peaks(Members.Get(scan, "NoiseBand"), Members.Get(scan, "NoiseCount"), out packet.NoiseMz, out packet.Noise);
                }
            }
            catch (Exception error)  // nothing may be thrown into the instrument's thread
            {
                packet = Lost("reading failed (" + error.GetBaseException().Message + ")");
            }
            Add(packet);
        }

        static Packet Lost(string reason) { return new Packet { Kind = "lost", Text = reason, Count = 1 }; }

        void Add(Packet packet)
        {
            lock (queue)
            {
                if (packet.Kind == "scan" && queuedBytes > maxQueuedBytes) packet = Lost("the bridge fell behind");
                if (packet.Kind == "lost" && queue.Count > 0 && newest.Kind == "lost") newest.Count++;
                else queue.Enqueue(newest = packet);
                queuedBytes += packet.Bytes;
                Monitor.Pulse(queue);
            }
        }
    }
}
