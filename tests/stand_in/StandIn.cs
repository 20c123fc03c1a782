// A stand-in for Thermo's Instrument API, written from its public signatures: the same member names behind
// interfaces, hidden classes, lazy centroids, and events from a thread of its own.
// It plays the steps in STAND_IN_SCRIPT once scans are subscribed to, and prints what the listener did.
using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Globalization;
using System.Linq;
using System.Threading;
using StandIn;
using Thermo.Interfaces.FusionAccess_V1;

namespace Thermo.Interfaces.FusionAccess_V1
{
    public interface IFusionInstrumentAccessContainer : IOnlineContainer { }
}

namespace Thermo.TNG.Factory
{
    public static class Factory<T> where T : class
    {
        public static T Create(params object[] arguments) { return new TribridContainer() as T; }
    }
}

namespace StandIn
{
    public interface IMassIntensity { double Mz { get; } double Intensity { get; } }
    public interface ICentroid : IMassIntensity { int? Charge { get; } }
    public interface INoiseNode : IMassIntensity { double? Baseline { get; } }

    public interface ISpectrum
    {
        int? CentroidCount { get; }
        IEnumerable<ICentroid> Centroids { get; }
        int? NoiseCount { get; }
        IEnumerable<INoiseNode> NoiseBand { get; }
    }

    public interface IInformationSourceAccess
    {
        bool Available { get; }
        bool Valid { get; }
        IEnumerable<string> ItemNames { get; }
        bool TryGetValue(string name, out string value);
    }

    public interface IInfoContainer
    {
        IEnumerable<string> Names { get; }
        bool TryGetValue(string name, out string value, ref int source);
        bool TryGetValue(string name, out string value);
    }

    public interface IAnyScan : ISpectrum, IDisposable { }
    public interface IMsScan : IAnyScan { IDictionary<string, string> Header { get; } IInformationSourceAccess Trailer { get; } }
    public interface IExactiveScan : IAnyScan { IInfoContainer CommonInformation { get; } IInfoContainer SpecificInformation { get; } }

    public abstract class MsScanEventArgs : EventArgs { public abstract IAnyScan GetScan(); }
    public abstract class ExplorisMsScanEventArgs : MsScanEventArgs { }
    public class OpeningEventArgs : EventArgs { public IDictionary<string, string> StartingInformation { get; set; } }
    public class ExactiveOpeningEventArgs : EventArgs { public IInfoContainer SpecificInformation { get; set; } }

    public enum InstrumentState { ReadyToDownload, WaitingForContactClosure = 5, Running = 6 }
    public interface IState { InstrumentState SystemState { get; } }
    public interface IAcquisition { IState State { get; } }
    public interface IControl { IAcquisition Acquisition { get; } }
    public interface IStreams<T> { event EventHandler<T> AcquisitionStreamOpening; event EventHandler AcquisitionStreamClosing; }
    public interface IMsScanContainer { event EventHandler<MsScanEventArgs> MsScanArrived; }
    public interface IExplorisMsScanContainer : IMsScanContainer { new event EventHandler<ExplorisMsScanEventArgs> MsScanArrived; }

    public interface IInstrumentAccess
    {
        bool Connected { get; }
        string InstrumentName { get; }
        IControl Control { get; }
        IMsScanContainer GetMsScanContainer(int detector);
    }

    public interface IContainer { IInstrumentAccess Get(int index); }
    public interface IOnlineContainer : IContainer, IDisposable { bool ServiceConnected { get; } void StartOnlineAccess(); }

    class Peak : ICentroid, INoiseNode
    {
        public double mz, intensity;
        double IMassIntensity.Mz { get { return mz; } }
        double IMassIntensity.Intensity { get { return intensity; } }
        int? ICentroid.Charge { get { return null; } }
        double? INoiseNode.Baseline { get { return null; } }
    }

    class Source : IInformationSourceAccess
    {
        public Dictionary<string, string> items;
        bool IInformationSourceAccess.Available { get { return true; } }
        bool IInformationSourceAccess.Valid { get { return true; } }
        IEnumerable<string> IInformationSourceAccess.ItemNames { get { return items.Keys; } }
        bool IInformationSourceAccess.TryGetValue(string name, out string value) { return items.TryGetValue(name, out value); }
    }

    class Info : IInfoContainer
    {
        public Dictionary<string, string> items;
        IEnumerable<string> IInfoContainer.Names { get { return items.Keys; } }
        bool IInfoContainer.TryGetValue(string name, out string value, ref int source) { throw new NotSupportedException(); }
        bool IInfoContainer.TryGetValue(string name, out string value) { return items.TryGetValue(name, out value); }
    }

    // Every value follows from the scan's number; stand_in/__init__.py has the same formulas.
    // Scans come in fours: MS1, MS2, MS2, and on a Tribrid an MS3 of the second, elsewhere one more MS2.
    abstract class Spectrum : IAnyScan
    {
        static readonly string[] fillers = Enumerable.Range(0, 70).Select(key => "Setting " + key).ToArray();
        public int number, peaks;
        public double rtMin;
        public bool isBroken;
        bool isDisposed;

        int Level { get { return number % 4 == 1 ? 1 : number % 4 == 0 && Script.family == "tribrid" ? 3 : 2; } }
        static string Text(double value) { return value.ToString("R", CultureInfo.InvariantCulture); }

        protected Dictionary<string, string> Header()
        {
            bool isTribrid = Script.family == "tribrid";
            return new Dictionary<string, string>
            {
                { "Scan", Text(number) }, { "MSOrder", Text(Level) }, { "StartTime", Text(rtMin) },
                { "MassAnalyzer", "FTMS" }, { "Polarity", "Positive" }, { "Dependent", null },
                { isTribrid ? "FirstMass" : "LowMass", "100" }, { isTribrid ? "LastMass" : "HighMass", "2000" },
                { "PrecursorMass[0]", Level == 1 ? "" : "600.75" },
            };
        }

        protected Dictionary<string, string> Trailer()
        {
            string colon = Script.family == "tribrid" ? "" : ":";
            var items = new Dictionary<string, string>(128)
            {
                { "Ion Injection Time (ms)" + colon, Text(1 + number % 50) }, { "Max. Ion Time (ms)" + colon, "50" },
                { "AGC Target" + colon, "100000" }, { "AGC Fill" + colon, Text(number % 5 / 4.0) },
                { "FAIMS Voltage On" + colon, "True" }, { "FAIMS CV" + colon, "-45" }, { "FT Resolution" + colon, "50000" },
                { "Master Scan Number" + colon, Text(Level == 3 ? number - 1 : Level == 2 ? number - (number - 1) % 4 : 0) },
                { "Monoisotopic M/Z" + colon, Level == 1 ? "0" : "600.25" }, { "Charge State" + colon, "2" },
                { "MS2 Isolation Width" + colon, "0.5" }, { "HCD Energy" + colon, Level == 1 ? "" : "35" },
                { "SPS Masses" + colon, Level == 3 ? "401.5,702.25," : "" },
            };
            foreach (string filler in fillers) items[filler] = "0.00";
            return items;
        }

        IEnumerable<Peak> Lazily(int count, double stepMz, int modulus)
        {
            var peak = new Peak();  // one object for all, so it is valid only while it is the current one
            for (int index = 0; index < count; index++)
            {
                if (isDisposed || isBroken) throw new InvalidOperationException("the shared memory is gone");
                peak.mz = 100 + index * stepMz + number * 1e-7;
                peak.intensity = 1 + (number * 31 + index * 17) % modulus;
                yield return peak;
            }
        }

        int? ISpectrum.CentroidCount { get { return number % 3 == 0 ? (int?)null : peaks; } }
        IEnumerable<ICentroid> ISpectrum.Centroids { get { return Lazily(peaks, 0.9, 100003); } }
        int? ISpectrum.NoiseCount { get { return number % 7 == 0 ? (int?)null : 20; } }
        IEnumerable<INoiseNode> ISpectrum.NoiseBand { get { return Lazily(number % 7 == 0 ? 0 : 20, 95, 101); } }

        void IDisposable.Dispose()
        {
            if (!isDisposed) Script.disposed++;
            isDisposed = true;
        }
    }

    class MsScan : Spectrum, IMsScan
    {
        IDictionary<string, string> IMsScan.Header { get { return Header(); } }
        IInformationSourceAccess IMsScan.Trailer { get { return new Source { items = Trailer() }; } }
    }

    class ExactiveScan : Spectrum, IExactiveScan
    {
        IInfoContainer IExactiveScan.CommonInformation { get { return new Info { items = Header() }; } }
        IInfoContainer IExactiveScan.SpecificInformation { get { return new Info { items = Trailer() }; } }
    }

    class Arrival : ExplorisMsScanEventArgs
    {
        public Spectrum scan;
        public override IAnyScan GetScan() { Script.given++; return scan; }
    }

    class Scans : IMsScanContainer
    {
        event EventHandler<MsScanEventArgs> IMsScanContainer.MsScanArrived
        {
            add { Script.arrived += value; Script.Start(); }
            remove { Script.arrived -= value; }
        }
    }

    class ExplorisScans : Scans, IExplorisMsScanContainer
    {
        event EventHandler<ExplorisMsScanEventArgs> IExplorisMsScanContainer.MsScanArrived
        {
            add { Script.arrivedDerived += value; }
            remove { Script.arrivedDerived -= value; }
        }
    }

    class ExactiveScans : Scans, IStreams<ExactiveOpeningEventArgs>
    {
        public event EventHandler<ExactiveOpeningEventArgs> AcquisitionStreamOpening { add { Script.openingExactive += value; } remove { Script.openingExactive -= value; } }
        public event EventHandler AcquisitionStreamClosing { add { Script.closing += value; } remove { Script.closing -= value; } }
    }

    class Acquisition : IAcquisition, IState, IControl
    {
        IAcquisition IControl.Acquisition { get { return this; } }
        IState IAcquisition.State { get { return this; } }
        InstrumentState IState.SystemState { get { return Script.state; } }
    }

    class StreamingAcquisition : Acquisition, IStreams<OpeningEventArgs>
    {
        public event EventHandler<OpeningEventArgs> AcquisitionStreamOpening { add { Script.opening += value; } remove { Script.opening -= value; } }
        public event EventHandler AcquisitionStreamClosing { add { Script.closing += value; } remove { Script.closing -= value; } }
    }

    class Instrument : IInstrumentAccess
    {
        public IControl control = new StreamingAcquisition();
        public IMsScanContainer scans = new Scans();
        bool IInstrumentAccess.Connected { get { return true; } }
        string IInstrumentAccess.InstrumentName { get { return "Stand-in " + Script.family; } }
        IControl IInstrumentAccess.Control { get { return control; } }
        IMsScanContainer IInstrumentAccess.GetMsScanContainer(int detector) { return scans; }
    }

    class ExactiveInstrument : Instrument, IDisposable
    {
        void IDisposable.Dispose() { Script.Report("released"); }
    }

    abstract class OnlineContainer : IOnlineContainer
    {
        protected Instrument instrument = new Instrument();
        bool isStarted;
        bool IOnlineContainer.ServiceConnected { get { return isStarted && Script.isServed; } }
        void IOnlineContainer.StartOnlineAccess() { isStarted = true; }
        IInstrumentAccess IContainer.Get(int index) { return isStarted && index == 1 ? instrument : null; }
        void IDisposable.Dispose() { Script.Report("released"); }
    }

    class TribridContainer : OnlineContainer, IFusionInstrumentAccessContainer
    {
        public TribridContainer() { Script.family = "tribrid"; }
    }

    class ExplorisContainer : OnlineContainer
    {
        public ExplorisContainer() { Script.family = "exploris"; instrument.scans = new ExplorisScans(); }
    }

    class ExactiveContainer : IContainer
    {
        public ExactiveContainer() { Script.family = "exactive"; }
        IInstrumentAccess IContainer.Get(int index) { return new ExactiveInstrument { control = new Acquisition(), scans = new ExactiveScans() }; }
    }

    static class Script
    {
        public static string family;
        public static int given, disposed;
        public static volatile bool isServed = true;
        public static EventHandler<MsScanEventArgs> arrived;
        public static EventHandler<ExplorisMsScanEventArgs> arrivedDerived;
        public static EventHandler<OpeningEventArgs> opening;
        public static EventHandler<ExactiveOpeningEventArgs> openingExactive;
        public static EventHandler closing;
        static readonly string[][] steps = Environment.GetEnvironmentVariable("STAND_IN_SCRIPT").Split(';').Select(step => step.Trim().Split(' ')).ToArray();
        public static volatile InstrumentState state = steps[0][0] == "running" ? InstrumentState.Running : InstrumentState.ReadyToDownload;
        static readonly List<double> handlerMs = new List<double>();
        static double scanningS;
        static DateTime? zero;
        static Thread thread;

        public static void Start()
        {
            if (thread != null) return;
            thread = new Thread(() => { foreach (string[] step in steps) Play(step); }) { IsBackground = true };
            thread.Start();
        }

        public static void Report(string moment)
        {
            double[] sorted;
            lock (handlerMs) sorted = handlerMs.DefaultIfEmpty().OrderBy(ms => ms).ToArray();
            bool isSubscribed = new Delegate[] { arrived, arrivedDerived, opening, openingExactive, closing }.Any(one => one != null);
            Console.WriteLine(string.Format(
                CultureInfo.InvariantCulture,
                "stand-in {0} given={1} disposed={2} subscribed={3} seconds={4} median_ms={5} p99_ms={6} max_ms={7}",
                moment, given, disposed, isSubscribed ? 1 : 0, scanningS, sorted[sorted.Length / 2], sorted[sorted.Length * 99 / 100], sorted.Last()));
        }

        static void Play(string[] step)
        {
            switch (step[0])
            {
                case "open":  // RAW_FILE
                    state = InstrumentState.Running;
                    var items = new Dictionary<string, string> { { "RawFileName", step[1] } };
                    opening?.Invoke(null, new OpeningEventArgs { StartingInformation = items });
                    openingExactive?.Invoke(null, new ExactiveOpeningEventArgs { SpecificInformation = new Info { items = items } });
                    break;
                case "close":
                    closing?.Invoke(null, EventArgs.Empty);
                    state = InstrumentState.ReadyToDownload;
                    break;
                case "scans":  // FIRST LAST PEAKS PER_SECOND
                case "broken":
                    Fire(int.Parse(step[1]), int.Parse(step[2]), int.Parse(step[3]), int.Parse(step[4]), step[0] == "broken");
                    break;
                case "unplug":  // until the listener has noticed, and then come back
                    isServed = false;
                    while (arrived != null) Thread.Sleep(5);
                    isServed = true;
                    while (arrived == null) Thread.Sleep(5);
                    break;
                case "clock":  // when retention time was 0, since 1970
                    zero = new DateTime(1970, 1, 1).AddSeconds(double.Parse(step[1], CultureInfo.InvariantCulture));
                    break;
                case "await":  // a line on the standard input
                    Console.ReadLine();
                    break;
                case "report":
                    Report("played");
                    break;
            }
        }

        static void Fire(int first, int last, int peaks, int perSecond, bool isBroken)
        {
            var clock = Stopwatch.StartNew();
            for (int number = first; number <= last; number++)
            {
                while (clock.Elapsed.TotalSeconds < (number - first) / (double)perSecond) Thread.Sleep(1);
                Spectrum scan = family == "exactive" ? (Spectrum)new ExactiveScan() : new MsScan();
                scan.number = number;
                scan.peaks = peaks;
                scan.rtMin = zero.HasValue ? (DateTime.UtcNow - zero.Value).TotalMinutes : number / 65536.0;
                scan.isBroken = isBroken;
                double beforeMs = clock.Elapsed.TotalMilliseconds;
                arrivedDerived?.Invoke(null, new Arrival { scan = scan });
                arrived?.Invoke(null, new Arrival { scan = scan });
                lock (handlerMs) handlerMs.Add(clock.Elapsed.TotalMilliseconds - beforeMs);
            }
            scanningS += clock.Elapsed.TotalSeconds;
        }
    }
}
